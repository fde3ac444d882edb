"""A user's subclass of Source works as a built-in format does. The guide's samples are run here."""

import gzip
import io
import json
import os
import pickle
import re
import sqlite3
import sys
import types
import zlib
from contextlib import closing
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pandas as pd
import PIL.Image
import pytest
from helpers import assert_same, encode, flat, index_loader, picture, write
from servers import HttpServer
from torch.utils.data import ConcatDataset

import turboloader
from turboloader import Array, ByteRanges, DataError, Image, ImageFiles, Loader, Source, _core
from turboloader import transforms as T
from turboloader._sources import formats

GUIDE = Path(__file__).parent.parent / "docs/guides/adding-a-format.md"
CLASSES = re.findall(r"```python\n((?:(?!```).)*^class .*?)```", GUIDE.read_text(), re.S | re.M)
guide = sys.modules["format_guide"] = types.ModuleType("format_guide")  # So that they pickle.
exec("\n".join(CLASSES), vars(guide))

COUNT = 12
# Each is larger than a page of SQLite's.
JPEGS = [encode(picture((160, 120), n), "JPEG", quality=98) for n in range(COUNT)]
LABELS = [10 * n for n in range(COUNT)]


def write_sqlite(path, blobs=JPEGS):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE samples (image BLOB, label INTEGER)")
        connection.executemany("INSERT INTO samples VALUES (?, ?)", zip(blobs, LABELS, strict=True))
    return path


def write_joined(path, blobs):
    """Returns the path, offsets and sizes of the blobs, laid end to end after a header."""
    sizes = [len(blob) for blob in blobs]
    return write(path, b"".join([b"head", *blobs])), np.cumsum([4, *sizes])[:-1].tolist(), sizes


def write_packed(path, blobs=JPEGS):
    _, offsets, sizes = write_joined(path, blobs)
    index = {"offsets": offsets, "sizes": sizes, "labels": LABELS}
    write(Path(f"{path}.json"), json.dumps(index).encode())
    return path


@pytest.fixture(params=["sqlite", "packed"])
def make(request, tmp_path):
    """Writes the blobs to tmp_path/name, and opens them with one of the guide's sources."""
    if request.param == "sqlite":
        return lambda *blobs, name="data": guide.SQLiteImages(write_sqlite(tmp_path / name, *blobs))
    return lambda *blobs, name="data": guide.PackedImages(write_packed(tmp_path / name, *blobs))


class OneField(Source):
    def __init__(self, values, count, field="x"):
        self.data, self.count, self.field = values, count, field
        super().__init__()

    def count_samples(self):
        return self.count

    def list_fields(self):
        return self.field

    def open_field(self, name):
        return self.data


def pixels(blob):
    return np.asarray(PIL.Image.open(io.BytesIO(blob)))


def values_of(source, **arguments):
    batches = Loader(source, 5, output="numpy", collate_fn=list, **arguments)
    return [value for batch in batches for value in batch]


def test_the_guides_example_is_short():
    assert len(CLASSES[0].splitlines()) < 60


def test_samples_are_pillows_pixels_and_the_labels(make):
    source = make()
    assert len(source) == COUNT
    for (image, label), blob, expected in zip(source, JPEGS, LABELS, strict=True):
        assert np.array_equal(image, pixels(blob))
        assert label == expected


def test_batches_are_those_of_the_same_images_as_files_and_need_no_pillow(
    make, tmp_path, monkeypatch
):
    files = ImageFiles([write(tmp_path / f"{n}.jpg", x) for n, x in enumerate(JPEGS)], LABELS)
    arguments = {"transform": T.RandomResizedCrop(32) | T.ToTensor(), "seed": 3, "output": "numpy"}
    expected = list(Loader(files, 5, True, **arguments))
    monkeypatch.delattr(PIL.Image, "open")
    assert_same(list(Loader(make(), 5, True, num_workers=2, **arguments)), expected)


def test_fields_choose_and_convert(make):
    fields = {"gray": Image("image", mode="L"), "raw": Array("image"), "y": Array("label", "f4")}
    batch = next(iter(Loader(make(), 3, fields=fields, output="numpy")))
    assert batch["gray"].shape == (3, 1, 120, 160)
    assert batch["raw"] == JPEGS[:3]
    assert_same(batch["y"], np.array([0, 10, 20], "f4"))
    with pytest.raises(ValueError, match=r"no field is named 'labels'.*did you mean 'label'"):
        Loader(make(name="other"), fields="labels")


def test_a_subset_pickles_and_keeps_its_samples(make):
    subset = pickle.loads(pickle.dumps(make().subset([7, 2, 9]).subset([2, 0])))
    assert [label for _, label in subset] == [90, 70]
    assert np.array_equal(subset[0][0], pixels(JPEGS[9]))


def test_torch_joins_two_sources_without_leaving_the_core(make):
    joined = ConcatDataset([make().subset([3]), make(name="other").subset([1, 0])])
    [(images, labels)] = Loader(joined, 3, output="numpy")  # Running in Python would warn.
    assert labels.tolist() == [30, 10, 0]
    assert np.array_equal(images[1].transpose(1, 2, 0), pixels(JPEGS[1]))


def test_ranks_share_the_samples_and_a_state_resumes(make):
    source, arguments = make(), {"fields": "label", "output": "numpy", "seed": 1}
    ranks = [flat(Loader(source, 2, True, rank=n, world_size=2, **arguments)) for n in (0, 1)]
    assert sorted(ranks[0] + ranks[1]) == LABELS

    loader, resumed = Loader(source, 2, True, **arguments), Loader(source, 2, True, **arguments)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    resumed.load_state_dict(state)
    assert flat(resumed) == flat(batches)
    with pytest.raises(ValueError, match=r"another data ?set"):
        Loader(make(name="other"), 2, True, **arguments).load_state_dict(state)


def test_a_bad_image_is_named_or_skipped(make, tmp_path):
    source = make([b"junk" if n in (0, 4) else blob for n, blob in enumerate(JPEGS)])
    place = re.escape(str(tmp_path / "data")) + r", (rowid 1|byte 4) \(sample 0, field 'image'\)"
    with pytest.raises(DataError, match=place):
        list(Loader(source, 4))
    with pytest.warns(UserWarning, match="skipped"):
        found = flat(labels for _, labels in Loader(source, 4, on_error="skip", output="numpy"))
    assert found == [label for label in LABELS if label not in (0, 40)]


def test_a_touched_file_is_read_and_a_changed_one_is_never_skipped(make, tmp_path):
    loader = Loader(pickle.loads(pickle.dumps(make())), 4, on_error="skip")
    os.utime(tmp_path / "data", (1, 1))
    assert len(list(loader)) == 3
    make(JPEGS[::-1], name="other")
    os.replace(tmp_path / "other", tmp_path / "data")
    with pytest.raises(DataError, match="data: the file has changed"):
        list(loader)


def test_a_single_sample_of_a_changed_file_is_refused(tmp_path):
    path, offsets, sizes = write_joined(tmp_path / "data", [b"ab", b"cd"])
    source = OneField(ByteRanges(path, offsets, sizes), 2)
    assert source[0] == b"ab"
    write(path, b"longer head abcd")
    with pytest.raises(DataError, match="the file has changed"):
        source[1]


def test_byte_ranges_are_read_by_url_and_only_where_needed(tmp_path):
    write_packed(tmp_path / "data")
    with closing(HttpServer(tmp_path)) as server:
        source = pickle.loads(pickle.dumps(guide.PackedImages(f"{server.url}/data")))
        assert source.locate(0) == f"{server.url}/data, byte 4"
        assert values_of(source, fields=Array("image")) == JPEGS
        server.forget()
        assert values_of(source.subset([5]), fields=Array("image")) == [JPEGS[5]]
        assert len(JPEGS[5]) <= server.bytes_sent < 2 * len(JPEGS[5])


COMPRESS = {
    None: bytes,
    "gzip": gzip.compress,
    "zlib": zlib.compress,
    "zstd": numcodecs.Zstd().encode,
    "lz4": numcodecs.LZ4().encode,
    "blosc": numcodecs.Blosc().encode,
}


def test_each_sample_may_have_its_own_file_and_codec(tmp_path):
    values = [bytes([n + 1]) * size for n in range(len(COMPRESS)) for size in (3, 3_000_000)]
    codecs = [codec for codec in COMPRESS for _ in range(2)]
    rows = [
        write_joined(tmp_path / f"{n}", [COMPRESS[codec](value)])
        for n, (codec, value) in enumerate(zip(codecs, values, strict=True))
    ]
    paths, offsets, sizes = zip(*rows, strict=True)
    ranges = ByteRanges(paths, np.ravel(offsets), np.ravel(sizes), codecs)
    assert values_of(OneField(ranges, len(values))) == values


def test_lzf_is_read_as_h5py_writes_it(tmp_path):
    rows = np.arange(3, dtype="u1").repeat(500).reshape(3, 500)
    with h5py.File(tmp_path / "data", "w") as file:
        stored = file.create_dataset("x", data=rows, chunks=(1, 500), compression="lzf")
        chunks = [stored.id.get_chunk_info(n) for n in range(3)]
    offsets, sizes = [x.byte_offset for x in chunks], [x.size for x in chunks]
    source = OneField(ByteRanges(tmp_path / "data", offsets, sizes, "lzf"), 3)
    assert values_of(source) == [row.tobytes() for row in rows]


def test_small_and_empty_ranges_come_right_in_any_order(tmp_path):
    values = [bytes([n]) * (n % 7) for n in range(200)]
    source = OneField(ByteRanges(*write_joined(tmp_path / "data", values)), 200)
    order = flat(index_loader(source, 5, shuffle=True, seed=2))
    assert values_of(source, shuffle=True, seed=2) == [values[n] for n in order]


@pytest.mark.parametrize("codec", COMPRESS)
def test_max_sample_bytes_bounds_what_a_range_decodes_to(tmp_path, codec):
    blobs = [COMPRESS[codec](bytes(size)) for size in (100_000, 100_001)]
    source = OneField(ByteRanges(*write_joined(tmp_path / "data", blobs), codec), 2)
    assert values_of(source.subset([0]), max_sample_bytes=100_000) == [bytes(100_000)]
    with pytest.raises(DataError, match=r"sample 1.*raise max_sample_bytes"):
        values_of(source, max_sample_bytes=100_000)


def test_a_declared_array_gives_its_type_and_shape_to_the_bare_name(tmp_path):
    rows = np.arange(24, dtype=">i2").reshape(4, 2, 3)
    ranges = ByteRanges(*write_joined(tmp_path / "data", [row.tobytes() for row in rows]))
    source = OneField(ranges, 4, Array("x", ">i2", (2, 3)))
    assert_same(next(iter(Loader(source, 4, fields="x", output="numpy"))), rows.astype("i2"))


@pytest.mark.parametrize(
    "values",
    [
        [b"a\0", b"", b"c"],
        ["é", "", "c"],
        [1.5, 2.5, 3.5],
        [{"a": 1}, {"b": 2}, [3]],
        [np.arange(n, dtype=">i4") for n in (2, 1, 3)],
    ],
)
@pytest.mark.parametrize("wrap", [list, lambda x: x.__getitem__, lambda x: pd.Series(x, [2, 0, 1])])
def test_lists_and_functions_give_their_values_by_position(values, wrap):
    np.testing.assert_equal(values_of(OneField(wrap(values), 3)), values)


def test_a_function_marks_a_bad_sample_but_its_other_errors_end_the_epoch():
    def read(index):
        if index == 0:
            raise DataError("its checksum is wrong")
        return {1: None, 2: b"good", 3: "text"}[index]

    loader = Loader(OneField(read, 4), 4, on_error="skip")
    with pytest.warns(UserWarning, match="skipped"):
        assert list(loader) == [[b"good"]]
    causes = ["its checksum is wrong", "it has no value", "expected bytes"]
    for error, cause in zip(loader.errors, causes, strict=True):
        assert cause in str(error)
    with pytest.raises(KeyError), pytest.warns(UserWarning, match="skipped"):
        list(Loader(OneField(read, 5), 4, on_error="skip"))


@pytest.mark.parametrize(
    ("hook", "result", "message"),
    [
        ("count_samples", "3", r"Wrong.count_samples\(\) must be an integer, not '3'"),
        ("count_samples", -1, r"Wrong.count_samples\(\) must be at least 0"),
        ("list_fields", None, r"Wrong.list_fields\(\) returned None, but a field is a name"),
        ("list_fields", [], r"Wrong.list_fields\(\) returned \[\]"),
        ("open_field", None, r"Wrong.open_field\('x'\) must return a ByteRanges.*not NoneType"),
        ("open_field", "abc", r"Wrong.open_field\('x'\) must return a ByteRanges.*not str"),
        ("open_field", [1, 2], r"gives 2 values, but count_samples\(\) says 3"),
        ("open_field", lambda index: None, "no sample has a good value for 'x' of Wrong"),
        ("locate_sample", 5, r"Wrong.locate_sample\(\) must return a path"),
    ],
)
def test_a_hook_that_returns_nonsense_is_named(hook, result, message):
    wrong = type("Wrong", (OneField,), {hook: lambda *_: result})
    with pytest.raises((TypeError, ValueError), match=message):
        wrong([1, 2, 3], 3)[0]


@pytest.mark.parametrize("hook", ["count_samples", "list_fields", "open_field"])
def test_a_missing_hook_is_named(hook):
    lacking = type("Lacking", (OneField,), {hook: getattr(Source, hook)})
    with pytest.raises(TypeError, match=f"Lacking does not define the hook {hook}"):
        lacking([1], 1)


@pytest.mark.parametrize("name", ["_open", "_count", "_fields"])
def test_a_private_name_that_would_break_the_source_is_refused(name):
    clashing = type("Clashing", (OneField,), {name: lambda self: None})
    with pytest.raises(TypeError, match=f"Clashing defines {name}, which Source uses"):
        clashing([1], 1)


@pytest.mark.parametrize("use", [len, repr, lambda source: list(Loader(source))])
def test_a_forgotten_call_of_init_is_named(use):
    forgetful = type("Forgetful", (OneField,), {"__init__": lambda self: None})
    with pytest.raises(TypeError, match=r"Forgetful.__init__ must call super\(\).__init__"):
        use(forgetful())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"offsets": [0.0, 1.0]}, "offsets must hold an integer for each sample, not float64"),
        ({"sizes": [1, -1]}, "sizes must be from 0 .* item 1 is -1"),
        ({"sizes": [1]}, "there are 2 offsets, but sizes has 1"),
        ({"paths": ["data"]}, "there are 2 offsets, but paths has 1"),
        ({"paths": None}, "paths must be paths or URLs, not NoneType"),
        ({"paths": "absent"}, "No such file.*absent"),
        ({"codec": "rar"}, "codec must be .*'gzip'"),
        ({"sizes": [1, 4]}, "data: the file has 4 bytes, but 'x' of sample 1 has 4 from byte 1"),
    ],
)
def test_wrong_byte_ranges_are_refused_at_open(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(write(tmp_path / "data", b"abcd").parent)
    good = {"paths": "data", "offsets": [0, 1], "sizes": [1, 1]}
    with pytest.raises((TypeError, ValueError, FileNotFoundError), match=message):
        OneField(ByteRanges(**good | arguments), 2)


def test_open_says_how_to_load_a_format_that_it_does_not_read(tmp_path):
    with pytest.raises(DataError, match=r"TFRecord.*SQLite format.*turboloader.Source"):
        turboloader.open(write_sqlite(tmp_path / "data"))


def test_an_unknown_format_name_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no format is named 'tfrecords'"):
        formats.named("tfrecords")
    with pytest.raises(ValueError, match="no record format is named zip"):
        _core.Shard(
            os.fsencode(write(tmp_path / "data", b"")), "zip", b"", _core.IndexingProgress()
        )
