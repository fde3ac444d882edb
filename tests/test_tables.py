"""Tables give pyarrow's values, from files of several writers and from memory."""

import datetime
import io
import pickle
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from helpers import assert_same, chw, encode, picture, pillow_pixels, write
from torch.utils.data import ConcatDataset
from writers import batches, flip_byte, read_all, write_tar

import turboloader
from turboloader import Array, Arrays, DataError, Image, Label, Loader, Table
from turboloader._sources.tables import parquet

pytestmark = pytest.mark.filterwarnings("ignore:(skipped|replaced|each compressed chunk)")

ROWS = 40
RNG = np.random.default_rng(0)
# Some span several of snappy's blocks, some compress, and some repeat.
BLOBS = [RNG.bytes(RNG.integers(90_000)) + b"ab" * RNG.integers(9000) for _ in range(ROWS - 3)]
BLOBS += [b"", BLOBS[0], BLOBS[5]]
TABLE = pa.table(
    {
        "n": np.arange(ROWS),
        "half": np.arange(ROWS, dtype="f4") / 2,
        "even": np.arange(ROWS) % 2 == 0,
        "text": [f"é{n}" * (n % 4) for n in range(ROWS)],
        "tokens": pa.array([list(range(n % 7)) for n in range(ROWS)], pa.list_(pa.int32())),
        "boxes": [[[n, 1.0, 2.0, 3.0]] * (n % 3) for n in range(ROWS)],
        "pair": pa.array([[n, -n] for n in range(ROWS)], pa.list_(pa.int16(), 2)),
        "meta": [{"width": n, "name": str(n)} for n in range(ROWS)],
        "blob": BLOBS,
    }
)


def with_duckdb(options):
    copy = "copy t to '{}' (format parquet {})"
    return lambda table, path: (
        duckdb.connect().register("t", table).execute(copy.format(path, options))
    )


def as_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write_table(table, max_chunksize=9)


def with_pyarrow(**options):
    return lambda table, path: pq.write_table(table, path, **options)


SMALL_PAGES = {"write_batch_size": 3, "data_page_size": 1, "dictionary_pagesize_limit": 200_000}
WRITERS = {
    "defaults": with_pyarrow(),
    "row groups": with_pyarrow(row_group_size=7, write_page_checksum=True),
    "plain": with_pyarrow(compression="none", use_dictionary=False, **SMALL_PAGES),
    "pages of version 2": with_pyarrow(data_page_version="2.0", **SMALL_PAGES),
    "zstd": with_pyarrow(compression="zstd", data_page_version="2.0", use_dictionary=False),
    "gzip": with_pyarrow(compression="gzip", **SMALL_PAGES),
    "brotli": with_pyarrow(compression="brotli", compression_level=1, row_group_size=7),
    "delta": with_pyarrow(use_dictionary=False, column_encoding={"blob": "DELTA_BYTE_ARRAY"}),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "polars, snappy": lambda table, path: pl.from_arrow(table).write_parquet(
        path, compression="snappy"
    ),
    "duckdb": with_duckdb(""),
    "duckdb, version 2": with_duckdb(", compression zstd, parquet_version v2"),
    "feather": lambda table, path: pyarrow.feather.write_feather(
        table, path, "uncompressed", chunksize=9
    ),
    "feather, lz4": lambda table, path: pyarrow.feather.write_feather(table, path, "lz4"),
    "polars, arrow": lambda table, path: pl.from_arrow(table).write_ipc(path),
    "stream": as_stream,
}


def save(tmp_path, table=TABLE, writer="defaults", name="a"):
    is_arrow = any(word in writer for word in ("feather", "arrow", "stream"))
    WRITERS[writer](table, path := tmp_path / f"{name}.{'arrow' if is_arrow else 'parquet'}")
    return path


def check_every_row(source, rows=range(ROWS)):
    assert len(source) == len(rows)
    for index, expected in enumerate(TABLE.take(list(rows)).flatten().to_pylist()):
        found = {
            name: np.asarray(x).tolist() if name != "blob" else x
            for name, x in source[index].items()
        }
        assert found == expected


@pytest.mark.parametrize("writer", WRITERS)
def test_every_writers_files_give_the_same_rows(tmp_path, writer):
    save(tmp_path, TABLE[:25], writer, "part-0")
    save(tmp_path, TABLE[25:], writer, "part-1")
    source = turboloader.open(tmp_path)
    check_every_row(source)
    check_every_row(pickle.loads(pickle.dumps(source.subset([30, 2]))), [30, 2])
    for shuffle in (True, "chunks"):
        found = batches(source, fields=["n", "blob"], shuffle=shuffle)
        assert sorted(pair for n, blobs in found for pair in zip(n, blobs, strict=True)) == list(
            enumerate(BLOBS)
        )


@pytest.mark.parametrize("convert", [lambda x: x[::1], pa.Table.to_pandas, pl.from_arrow])
def test_tables_in_memory(convert):
    check_every_row(Table(convert(TABLE)))
    assert read_all(convert(TABLE[3:9]), fields="text") == TABLE["text"].to_pylist()[3:9]


def test_a_table_that_is_too_large_to_hold_is_read_by_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "HELD_BYTES", 1)
    source = Table(save(tmp_path, writer="row groups"))
    check_every_row(source)
    assert source._chunking().edges.tolist() == [0, 7, 14, 21, 28, 35, 40]
    [batch] = batches(source, ROWS, fields=Array("tokens", pad=-1))
    assert batch[8].tolist() == [0, -1, -1, -1, -1, -1]


def test_types_and_shapes_of_a_batch():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((ROWS, 2, 3), "f4"))
    table = TABLE.append_column("tensor", tensors).append_column(
        "kind", TABLE["text"].dictionary_encode()
    )
    fields = [
        "half",
        "even",
        "pair",
        "meta.width",
        "tensor",
        Array("tokens", pad=0),
        Array("boxes", "f4", pad=0),
    ]
    *arrays, kind = batches(table, 7, fields=[*fields, "kind"])[0]
    assert [(x.dtype.str[1:], x.shape[1:]) for x in arrays] == [
        ("f4", ()),
        ("b1", ()),
        ("i2", (2,)),
        ("i8", ()),
        ("f4", (2, 3)),
        ("i4", (6,)),
        ("f4", (2, 4)),
    ]
    assert kind == TABLE["text"].to_pylist()[:7]


def test_other_values_come_as_pythons_objects():
    rows = [
        {"day": datetime.date(2020, 1, n), "tags": ["a"] * n, "ragged": [[1], [2] * n]}
        for n in (2, 3)
    ]
    source = Table(pa.Table.from_pylist(rows))
    assert [source[0], source[1]] == rows


@pytest.mark.parametrize("held_bytes", [1, 2**30])
@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3],
        ["a", None, "c"],
        [BLOBS[1], None, BLOBS[2]],
        [[1], None, [3]],
        [[1], [None], [3]],
    ],
)
def test_a_null_is_a_bad_sample(tmp_path, monkeypatch, values, held_bytes):
    monkeypatch.setattr(parquet, "HELD_BYTES", held_bytes)
    path = save(tmp_path, pa.table({"x": values, "f": [0.5, None, 1.0]}))
    with pytest.raises(DataError, match=r"a\.parquet, row 1 .*'x'.*null"):
        read_all(path, fields="x")
    found = read_all(path, fields="x", on_error="skip")
    assert (found if isinstance(found, list) else found.tolist()) == values[::2]
    assert_same(read_all(path, fields="f"), np.array([0.5, np.nan, 1]))


@pytest.mark.parametrize("writer", ["defaults", "plain", "feather"])
def test_one_large_value_is_read_without_its_neighbours(tmp_path, writer):
    loader = Loader(Table(save(tmp_path, writer=writer)).subset([20]), fields="blob")
    assert list(loader) == [[BLOBS[20]]]
    assert 0 < loader.stats()["bytes_read"] <= len(BLOBS[20]) + 2 * 2**16 * (writer == "defaults")


def test_a_snappy_stream_whose_copies_cross_blocks_is_decoded_whole(tmp_path):
    """No compressor writes one, so an element of a real stream is replaced by such a copy."""
    blob = RNG.bytes(2**16 - 4 + 50)
    path = save(tmp_path, pa.table({"x": [blob]}), "defaults")
    content, literal = path.read_bytes(), bytes([49 << 2]) + blob[-50:]
    # A copy of 4 bytes from 1,000 back takes 3 bytes, and 2 literals fill the rest.
    crossing = bytes([3 << 2 | 2, 232, 3, 44 << 2]) + blob[-46:-1] + bytes([0]) + blob[-1:]
    write(path, content.replace(literal, crossing, 1))
    expected = pq.read_table(path)["x"][0].as_py()
    assert expected != blob
    assert Table(path, fields="x")[0] == expected


def test_images_as_bytes_as_paths_and_in_hugging_faces_struct(tmp_path):
    jpegs = [encode(picture((200, 150), n), "JPEG", quality=98, subsampling=0) for n in range(4)]
    for n, content in enumerate(jpegs):
        write(tmp_path / f"photos/{n}.jpg", content)
    mixed = [{"bytes": x if n % 2 else None, "path": f"{n}.jpg"} for n, x in enumerate(jpegs)]
    path = save(tmp_path, pa.table({"a": jpegs, "b": [f"{n}.jpg" for n in range(4)], "c": mixed}))
    expected = np.stack([chw(pillow_pixels(io.BytesIO(each))) for each in jpegs])
    for name in "abc":
        loader = Loader(Table(path, tmp_path / "photos"), 4, fields=Image(name), output="numpy")
        assert_same([*loader, *loader], [expected] * 2)
        assert loader.stats()["indexed_samples"] >= 4
    assert Table(path)[1]["b"] == "1.jpg"


@pytest.mark.parametrize("writer", ["defaults", "feather", "stream"])
def test_a_cut_file_is_named(tmp_path, writer):
    path = save(tmp_path, writer=writer)
    for length in (path.stat().st_size - 3, path.stat().st_size // 2, 6, 0):
        write(path, path.read_bytes()[:length])
        with pytest.raises(DataError, match=path.name):
            turboloader.open(path)


@pytest.mark.parametrize("writer", ["row groups", "gzip", "plain"])
def test_damage_in_a_page_header_or_under_a_checksum_is_a_data_error(tmp_path, writer):
    path = save(tmp_path, TABLE.select(["blob"]), writer)
    flip_byte(path, 5 if writer == "plain" else 2000)
    with pytest.raises(DataError, match=r"a\.parquet: in 'blob': the page at byte 4"):
        read_all(path, fields="blob")


def test_files_must_agree_in_their_columns(tmp_path):
    save(tmp_path, pa.table({"x": pa.array([1], "i1"), "y": [1], "z": [1]}), name="0")
    save(tmp_path, pa.table({"x": [300], "y": ["a"]}), name="1")
    assert read_all(tmp_path, fields="x").tolist() == [1, 300]
    for name, cause in {"y": "is string, but in", "z": "lacks the column 'z'"}.items():
        with pytest.raises(DataError, match=rf"1\.parquet: .*{cause}"):
            read_all(tmp_path, fields=name)


def test_a_file_that_is_rewritten_is_noticed(tmp_path):
    loader = Loader(save(tmp_path), fields="n")
    save(tmp_path, TABLE[1:])
    with pytest.raises(DataError, match="has changed"):
        list(loader)


def test_parquet_beside_other_shards_only_describes_them(tmp_path):
    write_tar(tmp_path / "0.tar", [("a.txt", b"one")])
    save(tmp_path, name="0")
    assert type(turboloader.open(tmp_path)) is turboloader.WebDataset
    assert len(Table(tmp_path)) == ROWS


def test_labels_are_numbered_in_sorted_order_or_as_given():
    names = ["dog", "cat", "emu", "cat"]
    for source in (Table(pd.DataFrame({"x": pd.Categorical(names)})), Arrays(x=names)):
        assert read_all(source, fields=Label("x")).tolist() == [1, 0, 2, 0]
        assert read_all(source.subset([2]), fields=Label("x")).tolist() == [2]
        given = Label("x", ["dog", "cat"])
        assert read_all(source, fields=given, on_error="skip").tolist() == [0, 1, 1]
        with pytest.raises(DataError, match=r"row 2.*'emu' is not among the classes \(dog, cat\)"):
            read_all(source, fields=given)
    numbered = Table(pa.table({"x": [10, 9, None, 10]}), fields=Label("x"))
    assert (numbered.classes, read_all(numbered, on_error="skip").tolist()) == ([9, 10], [1, 0, 1])


def test_joined_sources_must_number_their_labels_alike():
    parts = [Table(pa.table({"x": names})) for names in (["a", "b"], ["b"])]
    with pytest.raises(ValueError, match="same Label"):
        Loader(ConcatDataset(parts), fields=Label("x"))
    assert read_all(ConcatDataset(parts), fields=Label("x", ["a", "b"])).tolist() == [0, 1, 1]
    for classes in ("ab", {"a"}, ["a", "a"]):
        with pytest.raises((TypeError, ValueError), match="classes"):
            Label("x", classes)


def test_without_pyarrow_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[tables\]"):
        Loader(write(tmp_path / "a.csv", b"a,b\n1,2\n"))


def test_a_column_of_mixed_types_matters_only_if_it_is_read():
    frame = pd.DataFrame({"x": [1, 2], "note": [1, "a"]})
    assert read_all(frame, fields="x").tolist() == [1, 2]
    with pytest.raises(TypeError, match="the column 'note'"):
        Table(frame)
    with pytest.raises(TypeError, match=r"collect\(\)"):
        Table(pl.LazyFrame({"x": [1]}))
