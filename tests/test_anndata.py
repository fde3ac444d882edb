import json

import h5py
import numpy as np
import pytest
import scipy.sparse
import zarr
from writers import assert_equal, read_all

import turboloader
from turboloader import Array, DataError
from turboloader._cli import main

CELLS = np.random.default_rng(0).poisson(0.3, (30, 17)).astype("f4")
CELLS[[0, 7, 29]] = 0


def write_cells(path, matrix, chunk=11, **replaced):
    arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")} | replaced
    attributes = {"encoding-type": f"{matrix.format}_matrix", "shape": list(matrix.shape)}
    if path.suffix == ".zarr":
        group = zarr.open_group(path).create_group("X", attributes=attributes)
        for name, values in arrays.items():
            group.create_array(name, data=values, chunks=(chunk,))
        return path
    with h5py.File(path, "w") as file:
        file.attrs["encoding-type"] = "anndata"
        file.create_group("X").attrs.update(attributes)
        for name, values in arrays.items():
            file["X"].create_dataset(name, data=values, chunks=(chunk,), compression="gzip")
        file["obs/kind/codes"] = np.arange(matrix.shape[0], dtype="i1") % 3
        file["var/means"] = np.zeros(matrix.shape[1])
    return path


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
@pytest.mark.parametrize("chunk", [1, 11])
def test_a_csr_group_gives_dense_rows(tmp_path, name, chunk):
    source = turboloader.open(
        write_cells(tmp_path / name, scipy.sparse.csr_array(CELLS), chunk), "X"
    )
    assert_equal(read_all(source, num_workers=2), CELLS)
    assert_equal(source[5], CELLS[5])
    genes = Array("X", "f8", select=[16, 2, 3])
    assert_equal(read_all(source, fields=genes), CELLS[:, [16, 2, 3]].astype("f8"))


def test_entries_may_be_unsorted_but_not_repeated(tmp_path):
    matrix = scipy.sparse.csr_array((np.int32([1, 2, 4, 8]), [2, 0, 1, 1], [0, 2, 4]), shape=(2, 3))
    source = turboloader.open(write_cells(tmp_path / "a.h5ad", matrix, 1), "X")
    assert source[0].tolist() == [2, 0, 1]
    with pytest.raises(DataError, match=r"row 1.*column 1.*twice"):
        source[1]


@pytest.mark.parametrize(
    ("part", "value"), [("indices", 17), ("indices", -1), ("indptr", 10**6), ("indptr", -4)]
)
def test_an_entry_beyond_the_matrix_is_an_error(tmp_path, part, value):
    matrix = scipy.sparse.csr_array(CELLS)
    (wrong := getattr(matrix, part).copy())[9] = value
    with pytest.raises(DataError, match=r"a\.h5ad"):
        read_all(turboloader.open(write_cells(tmp_path / "a.h5ad", matrix, **{part: wrong}), "X"))


def test_a_matrix_by_columns_is_refused_with_advice(tmp_path):
    with pytest.raises(ValueError, match="tocsr"):
        turboloader.open(write_cells(tmp_path / "a.h5ad", scipy.sparse.csc_array(CELLS)), "X")


def test_inspect_proposes_the_matrix_and_what_is_known_of_each_cell(tmp_path, capsys):
    path = write_cells(tmp_path / "a.h5ad", scipy.sparse.csr_array(CELLS))
    assert main(["inspect", str(path), "--json"]) == 0
    exec(json.loads(capsys.readouterr().out)["code"], scope := {})
    cells, kinds = scope["loader"].dataset[4]
    assert_equal(cells, CELLS[4])
    assert kinds == 1
