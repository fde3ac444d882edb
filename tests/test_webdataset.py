import gzip
import json
import os
import pickle
import tarfile

import numpy as np
import pytest
from helpers import encode, picture
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import (
    DTYPES,
    assert_equal,
    batches,
    flip_byte,
    npy_bytes,
    random_array,
    read_all,
    tar_bytes,
    write_tar,
)

from turboloader import Array, DataError, Loader, WebDataset

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
samples = st.fixed_dictionaries(
    {
        "folder": st.sampled_from(["", "a.b/", "./", "ü" * 30 + "/", "d" * 120 + "/"]),
        "cls": st.integers(-(2**63), 2**63 - 1),
        "txt": st.text(),
        "meta.json": json_values,
        "bin": st.binary(max_size=1100),
    }
)


@pytest.mark.slow
@settings(max_examples=80)
@given(
    st.lists(samples, min_size=1, max_size=6),
    st.sampled_from([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
    st.sampled_from([bytes, gzip.compress]),
    st.sampled_from([0, 1, 3]),
)
def test_samples_read_as_they_were_written(
    tmp_path_factory, written, tar_format, compress, workers
):
    members = []
    for number, sample in enumerate(written):
        key = sample["__key__"] = f"{sample.pop('folder')}{number}"
        members += [
            (f"{key}.CLS", f"{sample['cls']}\n".encode()),
            (f"{key}.txt", sample["txt"].encode()),
            (f"{key}.meta.json", json.dumps(sample["meta.json"], indent=number or None).encode()),
            (f"{key}.bin", sample["bin"]),
        ]
    path = write_tar(tmp_path_factory.mktemp("tar") / "a", members, tar_format, compress)
    assert read_all(path, collate_fn=list, num_workers=workers) == written
    assert read_all(path, fields="meta.json") == [sample["meta.json"] for sample in written]


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_members(tmp_path, dtype):
    array = random_array((3, 4, 2), dtype)
    members = [("0.npy", npy_bytes(array)), ("1.npy", npy_bytes(np.asfortranarray(array)))]
    assert_equal(read_all(write_tar(tmp_path / "a", members), fields="npy"), np.stack([array] * 2))


def test_alternatives_gzipped_members_and_raw_bytes(tmp_path):
    png, jpeg = (encode(picture((8, 8)), name) for name in ("PNG", "JPEG"))
    members = [("0.png", png), ("0.txt.gz", gzip.compress(b"a")), ("1.jpg", jpeg), ("1.txt", b"b")]
    path = write_tar(tmp_path / "a", members)
    ((images, stored, texts),) = batches(path, fields=["jpg;png", Array("jpg;png"), "txt;txt.gz"])
    assert_equal(images[0], np.asarray(picture((8, 8))).transpose(2, 0, 1))
    assert (stored, texts) == ([png, jpeg], ["a", "b"])


def test_nothing_is_unpickled(tmp_path):
    blob = pickle.dumps([1])
    members = [("0.pkl", blob), ("0.pth", blob), ("0.npy", npy_bytes(np.array([{}])))]
    path = write_tar(tmp_path / "a", members)
    assert WebDataset(path, fields=["pkl", "pth"])[0] == (blob, blob)
    with pytest.raises(DataError, match=r"array of numbers, found the type \|O"):
        read_all(path, fields="npy")


def test_what_belongs_to_no_sample_is_passed_over(tmp_path):
    folder = tarfile.TarInfo("a.d")
    folder.type = tarfile.DIRTYPE
    litter = [(folder, b""), ("README", b"x"), ("a.d/._0.cls", b"x"), ("__meta__/a.json", b"x")]
    first = tar_bytes([*litter, ("0.cls", b"0"), *litter, ("0.txt", b"a")])
    (tmp_path / "a").write_bytes(first + tar_bytes([("1.cls", b"1"), ("1.txt", b"b")]))
    (batch,) = batches(tmp_path / "a")
    assert (batch["__key__"], batch["cls"].tolist(), batch["txt"]) == (
        ["0", "1"],
        [0, 1],
        ["a", "b"],
    )


def test_a_missing_member_raises_or_is_dropped(tmp_path):
    members = [("0.cls", b"0"), ("0.txt", b"a"), ("1.cls", b"1"), ("2.cls", b"2"), ("2.txt", b"c")]
    path = write_tar(tmp_path / "a.tar", members, tarfile.USTAR_FORMAT)
    with pytest.raises(DataError, match=r"a\.tar, entry 1 at byte 2048 .*'txt'.*only 1\.cls"):
        batches(path)
    source = WebDataset(path, missing="drop", fields=["cls", "txt"])
    assert [source[0], source[1], len(source)] == [(0, "a"), (2, "c"), 2]
    assert "entry 2" in source.locate(1)
    assert read_all(source, fields="cls").tolist() == [0, 1, 2]
    assert read_all(source.subset([1]), fields="cls").tolist() == [2]
    with pytest.raises(ValueError, match="there are __key__, cls, txt"):
        Loader(path, fields="jpg;png")


@pytest.mark.parametrize(
    ("suffix", "good", "bad", "cause"),
    [
        ("cls", b"1", b"cat", "expected an integer, found 'cat'"),
        ("cls", b"1", b"9" * 30, "expected an integer"),
        ("txt", b"a", b"ab\xed\xa0\x80", "UTF-8 text, but its byte 2"),
        *(
            ("json", b"NaN", text, "expected JSON")
            for text in (b"", b"[1,]", b'{"a"}', b"01", b"[" * 9999)
        ),
        ("npy", npy_bytes(np.ones(9)), npy_bytes(np.ones(9))[:-1], "truncated"),
        ("npy", npy_bytes(np.ones(9)), b"junk", "header"),
        ("txt.gz", gzip.compress(b"a"), gzip.compress(b"a" * 10**6), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_member_costs_one_sample(tmp_path, suffix, good, bad, cause):
    path = write_tar(tmp_path / "a", [(f"0.{suffix}", bad), (f"1.{suffix}", good)])
    with pytest.warns(UserWarning, match=f"skipped .*the member 0.{suffix}: .*{cause}"):
        (batch,) = batches(path, on_error="skip", max_sample_bytes=10**5)
    assert batch["__key__"] == ["1"]


def test_a_repeated_member_is_a_fault_and_a_link_to_it_reads_as_in_tarfile(tmp_path):
    link = tarfile.TarInfo("1.cls")
    link.type, link.linkname = tarfile.LNKTYPE, "0.cls"
    source = WebDataset(write_tar(tmp_path / "a", [("0.cls", b"0"), ("0.cls", b"1"), (link, b"")]))
    with pytest.raises(DataError, match="twice"):
        source[0]
    with tarfile.open(tmp_path / "a") as archive:
        assert source[1]["cls"] == int(archive.extractfile("1.cls").read()) == 1


@pytest.mark.parametrize("size", [700, 1024, 1100, 2048])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_truncated_tar_is_refused_wherever_it_ends(tmp_path, size, compress):
    whole = tar_bytes([(f"{n}.bin", b"x" * 500) for n in range(3)], tarfile.USTAR_FORMAT)
    (tmp_path / "a").write_bytes(compress(whole[:size]))
    with pytest.raises(DataError, match=r"/a: .*(truncated.*byte \d+)"):
        Loader(tmp_path / "a")


def test_a_damaged_header_is_refused(tmp_path):
    path = write_tar(tmp_path / "a", [(f"{n}.bin", b"x") for n in range(3)], tarfile.GNU_FORMAT)
    flip_byte(path, 1024 + 130)
    with pytest.raises(DataError, match="header at byte 1024: its checksum"):
        Loader(path)


@pytest.mark.parametrize("tar_format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_past_8_gib_and_unwanted_ones_are_not_read(tmp_path, tar_format):
    huge = tarfile.TarInfo("0.bin")
    huge.size = 9 * 2**30
    with open(tmp_path / "a", "wb") as file:  # It is sparse.
        file.write(huge.tobuf(tar_format))
        file.seek(huge.size, os.SEEK_CUR)
        file.write(tar_bytes([("0.cls", b"4"), ("1.cls", b"5")])[:3072])
    assert read_all(tmp_path / "a", fields="cls").tolist() == [4, 5]
    with pytest.raises(DataError, match="too large"):
        read_all(tmp_path / "a", fields="bin")
