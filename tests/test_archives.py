"""A zip or tar file reads like the folder that it holds. So do files of single arrays."""

import pickle
import shutil
import zipfile

import numpy as np
import pytest
import tifffile
import zarr
from helpers import SMALL, assert_same, encode, picture, write, write_image
from writers import batches, flip_byte, npy_bytes, random_array, read_all, write_tar

import turboloader
from turboloader import Array, DataError, Image, ImageFolder, Loader
from turboloader import transforms as T

pytestmark = pytest.mark.filterwarnings(
    "ignore:(skipped|some samples have no native|each compressed)"
)


class Unseekable:
    """A zip that is written to this has each member's sizes after its data."""

    def __init__(self, file):
        self.write, self.flush = file.write, file.flush


def zipped(folder, path, inside="", method=zipfile.ZIP_STORED, zip64=False, wrap=lambda file: file):
    with open(path, "wb") as file, zipfile.ZipFile(wrap(file), "w", method) as archive:
        for each in sorted((x for x in folder.rglob("*") if x.is_file()), reverse=True):
            name = f"{inside}{each.relative_to(folder)}"
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(each.read_bytes())
            archive.writestr(f"__MACOSX/{name}", b"litter")
    return path


@pytest.mark.parametrize(
    "pack",
    [
        zipped,
        lambda *x: zipped(*x, "photos/", zipfile.ZIP_DEFLATED),
        lambda *x: zipped(*x, "all/my photos é/", zip64=True),
        lambda *x: zipped(*x, method=zipfile.ZIP_DEFLATED, wrap=Unseekable),
        lambda folder, path: shutil.make_archive(path, "tar", folder),
        lambda folder, path: shutil.make_archive(path, "tar", folder.parent, folder.name),
    ],
)
def test_an_archive_reads_like_its_folder(folder, tmp_path, pack):
    source, expected = turboloader.open(pack(folder, tmp_path / "a.zip")), ImageFolder(folder)
    assert (source.classes, source.targets) == (expected.classes, expected.targets)
    assert_same(batches(source, transform=SMALL), batches(expected, transform=SMALL))
    assert_same(pickle.loads(pickle.dumps(source.subset([9, 2])))[0], expected[9])


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_doubled_folder_is_no_class_but_an_empty_one_is(tmp_path, kind):
    for name in ("train/train/b/0.png", "train/train/c/1.png", "val/val/b/2.png"):
        write_image(tmp_path / "data" / name)
    (tmp_path / "data/train/train/a").mkdir()
    path = shutil.make_archive(tmp_path / "a", kind, tmp_path / "data")
    with pytest.warns(UserWarning, match="without images keep their numbers"):
        source = turboloader.open(f"{path}/train")
    assert (source.classes, source.targets) == (["a", "b", "c"], [1, 2])


def test_the_splits_in_an_archive_are_opened_by_their_paths(tmp_path):
    for name in ("train/a/0.png", "train/b/1.png", "val/b/2.png"):
        write_image(tmp_path / "data" / name)
    path = zipped(tmp_path / "data", tmp_path / "a.zip", "data/")
    with pytest.raises(ValueError, match=r"a\.zip/data/train"):
        Loader(path)
    classes = turboloader.open(f"{path}/data/train").classes
    for root in (f"{path}/val", tmp_path / "data/val"):
        assert ImageFolder(root, classes=classes).targets == [1]
        assert turboloader.open(root, classes=["b", "a"]).targets == [0]
        with pytest.raises(ValueError, match="classes lacks: b"):
            ImageFolder(root, classes=["a"])
    with pytest.raises(FileNotFoundError, match=r"a\.zip/test"):
        Loader(f"{path}/test")


def test_a_tar_whose_samples_have_parts_stays_a_webdataset(tmp_path):
    jpeg = encode(picture(), "JPEG")
    parts = [(f"{x}/0.{suffix}", jpeg) for x in "ab" for suffix in ("jpg", "seg.png")]
    assert len(turboloader.open(write_tar(tmp_path / "parts.tar", parts))) == 2
    classes = write_tar(tmp_path / "classes.tar", parts[::2])
    assert type(turboloader.open(classes)) is ImageFolder
    assert type(turboloader.open(classes, "jpg")) is turboloader.WebDataset


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_damage_in_a_zip_costs_its_member_and_a_cut_is_named(folder, tmp_path, method):
    path = zipped(folder, tmp_path / "a.zip", method=method)
    flip_byte(path, 700)
    with pytest.raises(DataError, match=r"a\.zip/class2/.*corrupt"):
        batches(path, transform=SMALL)
    assert len(read_all(path, fields="image", transform=SMALL, on_error="skip")) == 20
    with pytest.raises(DataError, match=r"a\.zip: the archive is damaged or truncated"):
        Loader(write(path, path.read_bytes()[:-100]))
    with pytest.raises(DataError, match="other than deflate"):
        Loader(zipped(folder, path, method=zipfile.ZIP_BZIP2))


def test_a_tar_that_is_cut_between_members_is_refused(tmp_path):
    path = write_tar(tmp_path / "a.tar", [(f"{x}/0.jpg", bytes(512)) for x in "abc"])
    with pytest.raises(DataError, match="truncated"):
        ImageFolder(write(path, path.read_bytes()[:2048]))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(
    "options", [{}, {"compressors": None}, {"zarr_format": 2}, {"shards": (8, 6)}]
)
def test_zipped_zarr_is_native(tmp_path, options, method):
    values = random_array((21, 5))
    values[4:8] = 0  # These chunks are not written.
    zarr.create_array(tmp_path / "a.zarr", data=values, chunks=(4, 3), **options)
    loader = Loader(
        zipped(tmp_path / "a.zarr", tmp_path / "a.zip", method=method), 21, output="numpy"
    )
    assert_same(list(loader), [values])
    is_native = method == zipfile.ZIP_STORED or "shards" not in options
    assert (loader.stats()["fallback_samples"] == 0) == is_native


def test_the_last_member_of_a_zip_may_be_a_chunk(tmp_path):
    with zarr.storage.ZipStore(tmp_path / "a.zip", mode="w") as store:
        zarr.create_array(store, data=np.arange(1, 9), chunks=(4,))
    assert read_all(tmp_path / "a.zip").tolist() == list(range(1, 9))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_files_are_arrays(tmp_path, save):
    x = random_array((2, 9, 3, 4))
    for n in range(2):
        save(tmp_path / f"{n}.npz", x=np.asfortranarray(x[n]), y=np.arange(9, dtype=">i2"), n=n)
    [batch] = batches(tmp_path, 18)
    assert_same(batch, {"x": np.concatenate(x), "y": np.tile(np.arange(9, dtype="i2"), 2)})
    wholes = turboloader.open(tmp_path, ["x", "n"], sample="whole")
    assert_same(batches(pickle.loads(pickle.dumps(wholes))), [(x, np.arange(2))])
    with pytest.raises(ValueError, match="no field is named 'z'"):
        turboloader.open(tmp_path, "z")
    save(tmp_path / "objects.npz", x=np.array([{}]))
    with pytest.raises(DataError, match="nothing is ever unpickled"):
        turboloader.open(tmp_path / "objects.npz")


def test_one_npy_for_each_sample(tmp_path):
    arrays = [random_array((2, 3 + n), seed=n) for n in range(3)]
    for n, array in enumerate(arrays):
        write(tmp_path / "data" / "aab"[n] / f"{n}.npy", npy_bytes(array))
    for path in (tmp_path / "data", zipped(tmp_path / "data", tmp_path / "a.zip")):
        source = turboloader.open(path)
        assert_same(
            [source[n] for n in range(3)], list(zip(arrays, np.array([0, 0, 1]), strict=True))
        )
    loose = turboloader.open(tmp_path / "data/a", Array("data", pad=0), sample="whole")
    assert_same(read_all(loose)[1], arrays[1])


@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_a_tiff_of_many_bands_keeps_them(tmp_path, planes):
    bands = random_array((13, 20, 30), "u2")
    stored = bands if planes == "separate" else bands.transpose(1, 2, 0)
    (tmp_path / "forest").mkdir()
    tifffile.imwrite(
        tmp_path / "forest/a.tif",
        stored,
        photometric="minisblack",
        planarconfig=planes,
        compression="zlib",
    )
    assert_same(batches(tmp_path, transform=T.CenterCrop(10))[0][0][0], bands[:, 5:15, 10:20])
    with pytest.raises(DataError, match="mode='bands'"):
        batches(tmp_path, fields=Image("image"))
