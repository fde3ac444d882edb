"""The commands know tables and archives."""

import json
import shutil
from pathlib import Path

import datasets
import numpy as np
import pytest
from helpers import write, write_image
from writers import npy_bytes

from turboloader._cli import main
from turboloader._cli.bench import contenders
from turboloader._cli.bench.workload import Workload

WITH_IMAGES = [["a.csv", "--root", "photos"], ["a.parquet"], ["photos.zip"]]
ALL = [*WITH_IMAGES, ["a.npz"], ["arrays"]]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [write_image(Path("photos", "ab"[n % 2], f"{n}.jpg"), seed=n) for n in range(4)]
    rows = "".join(f"{x.relative_to('photos')},{x.parent.name},a pet\n" for x in paths)
    write(Path("a.csv"), f"file,label,caption\n{rows}".encode())
    images = [{"bytes": x.read_bytes(), "path": None} for x in paths]
    table = datasets.Dataset.from_dict({"image": images, "ids": [[1] * n for n in range(1, 5)]})
    table.cast_column("image", datasets.Image()).to_parquet("a.parquet")
    shutil.make_archive("photos", "zip", ".", "photos")
    np.savez("a.npz", x=np.ones((4, 3)), y=np.arange(4))
    for n in range(4):
        write(Path("arrays", "ab"[n % 2], f"{n}.npy"), npy_bytes(np.ones(3)))


@pytest.mark.parametrize("arguments", ALL, ids=lambda x: x[0])
def test_inspect_prints_a_line_that_loads_it_and_check_passes(arguments, capsys):
    main(["inspect", *arguments, "--json"])
    exec(json.loads(capsys.readouterr().out)["code"], scope := {})
    first = next(iter(scope["loader"]))[0]
    assert first.shape == ((4, 3, 224, 224) if arguments in WITH_IMAGES else (4, 3))
    assert not main(["check", *arguments])
    assert "4 samples read, 0 bad" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", WITH_IMAGES, ids=lambda x: x[0])
def test_preview(arguments):
    assert not main(["preview", *arguments, "-n", "2"])
    assert Path("grid.png").stat().st_size > 1000


def test_check_reads_the_files_that_identifiers_name(capsys):
    Path("ids.csv").write_text("id,label\n3,3\n77,3\n")
    assert main(["check", "ids.csv", "--root", "photos/b"]) == 1
    assert "77.jpg, named in row 3 of ids.csv" in capsys.readouterr().out


def test_check_names_the_row_of_a_missing_file(capsys):
    Path("photos/b/3.jpg").unlink()
    assert main(["check", *WITH_IMAGES[0]]) == 1
    assert "3.jpg, named in row 5 of a.csv" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", ALL, ids=lambda x: x[0])
def test_the_benchmarks_peer_loads_the_same_samples(arguments):
    workload = Workload.plan(
        arguments[0], options={"root": "photos"} if arguments[1:] else {}, recipe="eval"
    )
    totals = [
        sum(float(batch[0].sum()) for batch in each.build(workload, 1))
        for each in (contenders.ours(workload), *contenders.usual_peers(workload))
    ]
    assert totals == pytest.approx([totals[0]] * 2, rel=1e-4)
