"""Small rows are read a column at a time, and give what reading them one by one would."""

import h5py
import numpy as np
import pytest
from helpers import write, write_image
from torch.utils.data import ConcatDataset

import turboloader
from turboloader import Array, Arrays, DataError, Image, Index, Loader
from turboloader import transforms as T

ROWS = 3000  # Only the batches after the first few are gathered, once they are known to be quick.
NUMBERS = np.random.default_rng(0).integers(0, 100, (ROWS, 4, 6))
RECORDS = np.rec.fromarrays([NUMBERS[:, 0, 0].astype("u1"), NUMBERS[:, 0, 1]], names="a,b")

COLUMNS = {
    **{dtype: NUMBERS[:, 0, 0].astype(dtype) for dtype in ("?", "i2", "f4", "f8", "c16", ">i4")},
    "rows": NUMBERS.astype("f4"),
    "every other row": NUMBERS.repeat(2, axis=0)[::2],
    "one of a table": NUMBERS[:, 2, 3],
    "transposed": NUMBERS.transpose(0, 2, 1),
    "fortran": np.asfortranarray(NUMBERS),
    "member": np.asarray(RECORDS["b"]),
    "empty rows": NUMBERS[:, :0],
}


def load(source, fields, **arguments):
    """Returns the indices of a shuffled epoch, and each field's values."""
    loader = Loader(source, 50, True, fields=[Index(), *fields], output="numpy", **arguments)
    return [np.concatenate(each) for each in zip(*loader, strict=True)]


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("name", COLUMNS)
def test_any_type_and_layout_in_memory(name, workers):
    column = COLUMNS[name]
    indices, found = load(Arrays(x=column), ["x"], num_workers=workers)
    assert sorted(indices) == list(range(ROWS))
    np.testing.assert_array_equal(found, column[indices])


def test_subsets_casts_and_joined_sources():
    chosen = np.arange(ROWS)[::-1][:2500]
    source = Arrays(x=NUMBERS, y=np.arange(ROWS)).subset(chosen).subset(range(100, 2500))
    _, x, y = load(source, [Array("x", "float16"), "y"])
    assert sorted(y) == sorted(chosen[100:])
    np.testing.assert_array_equal(x, NUMBERS[y].astype("float16"), strict=True)

    halves = [
        Arrays(x=NUMBERS[part], y=np.arange(ROWS)[part], fields=["x", "y"])
        for part in np.s_[:999, 999:]
    ]
    for x, y in Loader(ConcatDataset(halves), 50, True):
        np.testing.assert_array_equal(x, NUMBERS[y])


@pytest.mark.filterwarnings("ignore:(skipped|replaced|each compressed chunk)")
def test_a_damaged_chunk_costs_only_its_own_rows(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["y"] = np.arange(ROWS)
        x = file.create_dataset("x", data=NUMBERS, chunks=(10, 4, 6), compression="gzip")
        x.id.write_direct_chunk((2500, 0, 0), b"not gzip")
    source = turboloader.open(path)
    good = [*range(2500), *range(2510, ROWS)]
    for on_error, count in {"skip": len(good), "replace": ROWS}.items():
        _, y, x = load(source, ["y", "x"], on_error=on_error)
        assert (sorted(set(y)), len(y)) == (good, count)
        np.testing.assert_array_equal(x, NUMBERS[y])
    with pytest.raises(DataError, match="gzip") as caught:
        list(Loader(source, 64, fields=["y", "x"]))
    assert (caught.value.index, caught.value.field) == (2500, "x")


@pytest.mark.filterwarnings("ignore:(skipped|replaced)")
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_gathered_labels_stay_with_their_images_when_one_is_bad(tmp_path, on_error):
    good, bad = write_image(tmp_path / "a.png", (2, 2)), write(tmp_path / "b.png", b"no image")
    paths = [bad if n % 100 == 7 else good for n in range(ROWS)]
    source = turboloader.ImageFiles(paths, list(range(ROWS)))
    fields = [Image("image"), "label"]
    indices, _, labels = load(source, fields, on_error=on_error, transform=T.CenterCrop(1))
    assert np.array_equal(indices, labels)
    assert not any(labels % 100 == 7)
