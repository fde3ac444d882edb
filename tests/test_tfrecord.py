import gzip
import os
import struct
import zlib

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory
from helpers import run_python
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import (
    assert_equal,
    batches,
    example,
    flip_byte,
    framed,
    read_all,
    record_header,
    sequence_example,
    write_tfrecord,
)

from turboloader import Array, DataError, Loader, TFRecord


def gzip_in_members(data):
    step = len(data) // 7 + 1
    return b"".join(gzip.compress(data[n : n + step]) for n in range(0, len(data), step))


COMPRESSORS = [bytes, gzip.compress, zlib.compress, gzip_in_members]
records = st.fixed_dictionaries(
    {
        "f": st.lists(st.floats(width=32), max_size=40).map(lambda x: np.array(x, "f4")),
        "i": st.lists(st.integers(-(2**63), 2**63 - 1), max_size=5).map(
            lambda x: np.array(x, "i8")
        ),
        "b": st.binary(max_size=300),
    }
)


@settings(max_examples=80)
@given(
    st.lists(st.lists(records, min_size=1, max_size=9), min_size=1, max_size=3),
    st.sampled_from(COMPRESSORS),
    st.sampled_from([0, 1, 3]),
)
def test_records_read_as_they_were_written(tmp_path_factory, shards, compress, workers):
    folder = tmp_path_factory.mktemp("records")
    for number, shard in enumerate(shards):
        write_tfrecord(folder / str(number), [example(**each) for each in shard], compress)
    fields = {"f": Array("f", shape=-1), "i": Array("i", shape=-1), "b": "b"}
    found = read_all(folder / "*", fields=fields, collate_fn=list, num_workers=workers)
    for sample, expected in zip(found, (each for shard in shards for each in shard), strict=True):
        assert sample["b"] == expected["b"]
        assert_equal(sample["f"], expected["f"])
        assert_equal(sample["i"], expected["i"])


def test_a_feature_is_a_scalar_only_if_it_is_one_number_in_every_record(tmp_path):
    payloads = [example(one=n, two=[n, n], some=[1.5] * n, words=[b"a"] * n) for n in range(3)]
    path = write_tfrecord(tmp_path / "a", payloads)
    fields = [
        "one",
        Array("one", shape=1),
        Array("one", pad=0),
        "two",
        Array("some", pad=-1),
        "words",
    ]
    ((*arrays, words),) = batches(path, fields=fields)
    assert [array.shape for array in arrays] == [(3,), (3, 1), (3, 1), (3, 2), (3, 2)]
    assert arrays[-1].tolist() == [[-1, -1], [1.5, -1], [1.5, 1.5]]
    assert words == [[], [b"a"], [b"a", b"a"]]
    with pytest.raises(DataError, match=r"record 1 .*shape \(1,\).*record 0 .*shape \(0,\).*pad"):
        batches(path, fields="some")


def test_features_without_a_kind_are_empty_and_absent_ones_are_faults(tmp_path):
    path = write_tfrecord(tmp_path / "a", [example(x=[1, 2]), example(x=None), example(y=1)])
    assert read_all(path, fields=Array("x", pad=0)).tolist() == [[1, 2], [0, 0], [0, 0]]
    assert_equal(TFRecord(path, fields="x")[1], np.empty(0, "i8"))
    with pytest.raises(DataError, match=r"record 2 at byte \d+ .*lacks this feature"):
        TFRecord(path, fields="x")[2]


@pytest.mark.parametrize("value", [7, [7, 8]])
@pytest.mark.parametrize("batch_size", [1, 2, 4])
def test_a_feature_that_some_records_lack_has_one_shape_in_every_batch(tmp_path, value, batch_size):
    lacking = [example(x=0), example(x=0, label=None) if value == 7 else example(x=0)]
    path = write_tfrecord(tmp_path / "a", [example(x=0, label=value)] * 2 + lacking)
    with pytest.raises(DataError, match=r"record 2 .*pad="):
        list(Loader(path, batch_size))
    with pytest.warns(UserWarning, match="record [23]"):
        kept = [batch["label"].tolist() for batch in Loader(path, batch_size, on_error="skip")]
    assert [label for batch in kept for label in batch] == [value] * 2


def test_unpacked_lists(tmp_path):
    def nested(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    def entry(name, kind, content):
        return nested(1, nested(2, nested(kind, content)) + nested(1, name))

    floats = b"\x0d" + struct.pack("<f", 1.5) + nested(1, struct.pack("<2f", 2, 3))
    integers = b"\x08\x07\x08" + b"\xff" * 9 + b"\x01"
    payload = nested(1, entry(b"f", 2, floats) + entry(b"i", 3, integers))
    sample = TFRecord(write_tfrecord(tmp_path / "a", [payload]))[0]
    assert (sample["f"].tolist(), sample["i"].tolist()) == ([1.5, 2, 3], [7, -1])


def test_sequence_examples(tmp_path):
    payloads = [
        sequence_example(
            {"id": n}, xy=[[1.0, n]] * n, ragged=[[5], None, [6, 7]][:n], id=[b"a"] * n
        )
        for n in (1, 3)
    ]
    path = write_tfrecord(tmp_path / "a", payloads)
    fields = ["id", Array("xy", pad=0), Array("ragged", pad=0), "sequence/id"]
    ((ids, xy, ragged, words),) = batches(path, fields=fields)
    assert ids.tolist() == [1, 3]
    assert xy.tolist() == [[[1, 1], [0, 0], [0, 0]], [[1, 3]] * 3]
    assert ragged.tolist() == [[[5, 0], [0, 0], [0, 0]], [[5, 0], [0, 0], [6, 7]]]
    assert words == [[[b"a"]], [[b"a"]] * 3]
    assert [step.tolist() for step in TFRecord(path)[1]["ragged"]] == [[5], [], [6, 7]]


def test_raw_payloads_and_views_of_bytes(tmp_path):
    arrays = np.arange(24, dtype=">i2").reshape(4, 2, 3)
    path = write_tfrecord(tmp_path / "a", [array.tobytes() for array in arrays])
    with pytest.raises(ValueError, match="raw=True"):
        TFRecord(path)
    assert read_all(TFRecord(path, raw=True)) == [array.tobytes() for array in arrays]
    assert_equal(read_all(TFRecord(path, raw=True), fields=Array("record", ">i2", (2, -1))), arrays)
    for field, cause in (
        (Array("record", "f8"), "no whole number"),
        (Array("record", shape=5), "shape"),
    ):
        with pytest.raises(DataError, match=cause):
            read_all(TFRecord(path, raw=True), fields=field)


def test_a_bad_checksum_costs_one_sample(tmp_path):
    payloads = [example(x=n, text=b"abcdef") for n in range(4)]
    path = write_tfrecord(tmp_path / "a", payloads)
    start = len(framed(payloads[:2]))
    flip_byte(path, path.read_bytes().index(b"abcdef", start))
    with pytest.raises(DataError, match=f"record 2 at byte {start} .*CRC32C") as caught:
        read_all(path, fields="x")
    assert (caught.value.path, caught.value.index) == (str(path), 2)
    with pytest.warns(UserWarning, match="skipped"):
        assert read_all(path, fields="x", on_error="skip").tolist() == [0, 1, 3]
    assert TFRecord(path, fields="x", check_crc=False)[2] == 2


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (b"\1\2\3", "truncated"),
        (framed([b"payload"])[:-1], "truncated"),
        (record_header(2**29) + b"abc", "truncated"),
        (record_header(2**50), "(truncated|too large)"),
        (record_header(2**64 - 1), "absurd"),
        (b"\0" * 40, "checksum of its length"),
    ],
)
def test_broken_framing_is_refused_at_open(tmp_path, compress, tail, cause):
    good = framed([example(x=1)] * 2)
    (tmp_path / "a").write_bytes(compress(good + tail))
    with pytest.raises(DataError, match=f"/a: record 2 at byte {len(good)}: .*{cause}"):
        Loader(tmp_path / "a")


@pytest.mark.parametrize("compress", COMPRESSORS[1:])
def test_a_damaged_compressed_stream_is_refused_at_open(tmp_path, compress):
    path = write_tfrecord(tmp_path / "a", [example(x=os.urandom(999)) for _ in range(30)], compress)
    flip_byte(path, -2)
    with pytest.raises(DataError, match=r"corrupt before byte \d+"):
        Loader(path)
    os.truncate(path, path.stat().st_size - 3)
    with pytest.raises(DataError, match=r"truncated.* at byte \d+"):
        Loader(path)


@pytest.mark.slow
@pytest.mark.parametrize("compress", COMPRESSORS[1:])
def test_compressed_files_are_entered_at_their_access_points(tmp_path, compress):
    rng = np.random.default_rng(0)
    sizes = [*rng.integers(1, 20_000, 600), 2_500_000, 5]
    payloads = [rng.integers(0, 9, size, "u1").tobytes() for size in sizes]
    source = TFRecord(write_tfrecord(tmp_path / "a", payloads, compress), raw=True)
    assert read_all(source) == payloads
    assert sorted(read_all(source, shuffle="chunks")) == sorted(payloads)
    with pytest.warns(UserWarning, match="shuffle='chunks'"):
        assert sorted(read_all(source, shuffle=True)) == sorted(payloads)
    loader = Loader(source.subset([500]))
    assert list(loader) == [[payloads[500]]]
    assert loader.stats()["bytes_read"] < (tmp_path / "a").stat().st_size / 4


def test_mistakes_are_refused_at_open(tmp_path):
    a = write_tfrecord(tmp_path / "a", [example(label=1, x=1)])
    b = write_tfrecord(tmp_path / "b", [example(label=1.5, x=1)])
    with pytest.raises(ValueError, match="there are label, x"):
        Loader(a, fields="lable")
    with pytest.raises(DataError, match=r"/b: 'label' is float32, but in .*/a it is int64"):
        Loader([a, b])
    with pytest.warns(UserWarning, match="hold no samples: .*empty"):
        assert len(TFRecord([a, b, write_tfrecord(tmp_path / "empty", [])], fields="x")) == 2


def test_offsets_past_4_gib(tmp_path):
    with open(tmp_path / "a", "wb") as file:  # It is sparse.
        file.write(record_header(5 * 2**30))
        file.seek(5 * 2**30 + 4, os.SEEK_CUR)
        file.write(framed([example(x=7)]))
    source = TFRecord(tmp_path / "a", fields="x")
    assert source[1] == 7
    with pytest.raises(DataError, match="too large"):
        source[0]


@pytest.mark.parametrize("io_uring", ["0", "1"])
def test_small_records_are_the_same_read_together_or_alone(tmp_path, io_uring):
    for shard in range(3):
        numbers = range(5000 * shard, 5000 * (shard + 1))
        sizes = (2000 if n % 97 == 0 else n % 5 + 1 for n in numbers)
        records = (
            example(n=n, x=[float(n)] * size) for n, size in zip(numbers, sizes, strict=True)
        )
        write_tfrecord(tmp_path / f"{shard}.tfrecord", records)
    script = """
        import os, sys
        from turboloader import DataError, Index, Loader
        loader = Loader(sys.argv[1], 500, True, fields=["n", Index()], output="numpy",
                        on_error="skip", prefetch_factor=1)
        print(sum((n == index).sum() for n, index in loader), loader.stats()["bytes_read"])
        batches = iter(loader)
        for _ in range(5):
            next(batches)
        os.truncate(sys.argv[1] + "/1.tfrecord", 0)
        print(all((n == index).all() for n, index in batches), loader.stats()["errors"] > 0)
        try:
            next(iter(loader))
        except DataError as error:
            print(os.path.basename(error.path))
    """
    size = sum(path.stat().st_size for path in tmp_path.iterdir())
    printed = run_python(script, tmp_path, env={"TURBOLOADER_IO_URING": io_uring})
    assert printed == f"15000 {size}\nTrue True\n1.tfrecord\n"


def serialized(array):
    """Has protobuf write what tf.io.serialize_tensor does."""
    file = descriptor_pb2.FileDescriptorProto(name="tensor.proto", syntax="proto3")
    kinds = descriptor_pb2.FieldDescriptorProto
    file.message_type.add(name="Dim").field.add(name="size", number=1, type=kinds.TYPE_INT64)
    file.message_type.add(name="Shape").field.add(
        name="dim", number=2, type_name="Dim", label=kinds.LABEL_REPEATED
    )
    fields = file.message_type.add(name="Tensor").field
    fields.add(name="dtype", number=1, type=kinds.TYPE_INT32)
    fields.add(name="shape", number=2, type_name="Shape")
    fields.add(name="content", number=4, type=kinds.TYPE_BYTES)
    return message_factory.GetMessages([file])["Tensor"](
        dtype={"float32": 1, "uint8": 4, "int64": 9, "float16": 19}[array.dtype.name],
        shape={"dim": [{"size": size} for size in array.shape]},
        content=array.tobytes(),
    ).SerializeToString()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (4, 4, 3), (300,)])
def test_a_serialized_tensor_comes_without_its_header(dtype, shape, tmp_path):
    arrays = np.random.default_rng(0).integers(0, 99, (3, *shape)).astype(dtype)
    path = write_tfrecord(tmp_path / "a", [example(x=serialized(each)) for each in arrays])
    assert_equal(read_all(path, fields=Array("x", dtype)), arrays)
    assert_equal(read_all(path, fields=Array("x", "float64")), arrays.astype("float64"))
    assert_equal(read_all(path, fields=Array("x", shape=-1)), arrays.reshape(3, arrays[0].size))
    assert TFRecord(path, fields="x")[0] == serialized(arrays[0])
