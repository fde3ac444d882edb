"""Tables and archives are read by URL, with a request for each large value."""

import shutil

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from helpers import SMALL, assert_same, write
from servers import HttpServer
from writers import batches

from turboloader import Image, ImageFolder, Loader, Table


@pytest.fixture
def served(folder, tmp_path, cache):
    photos = ImageFolder(shutil.copytree(folder, tmp_path / "photos"), fields="path")
    paths = [tmp_path / photos[n] for n in range(len(photos))]
    table = pa.table({"image": [path.read_bytes() + bytes(5000) for path in paths]})
    pq.write_table(table, tmp_path / "a.parquet", compression="none")
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow")
    write(
        tmp_path / "a.csv",
        "\n".join(["image", *(str(x.relative_to(tmp_path)) for x in paths)]).encode(),
    )
    shutil.make_archive(tmp_path / "a", "zip", folder)
    server = HttpServer(tmp_path)
    yield server
    server.close()


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.csv", "a.zip"])
def test_a_url_gives_the_folders_images(served, folder, name):
    arguments = {"fields": Image("image"), "transform": SMALL}
    assert_same(batches(f"{served.url}/{name}", **arguments), batches(folder, **arguments))


def test_a_row_of_parquet_fetches_only_its_own_bytes(served):
    loader = Loader(Table(f"{served.url}/a.parquet", fields="image").subset([3]))
    served.forget()
    [[content]] = loader
    assert served.bytes_sent == len(content)
