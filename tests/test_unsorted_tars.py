"""Tar files as `tar` packs them: in any order, with links, and with text in their labels."""

import gzip
import io
import os
import pickle
import random
import subprocess
import tarfile

import pytest
from helpers import write
from writers import tar_bytes, write_tar

from turboloader import Array, DataError, Loader, WebDataset


def members_of(numbers):
    return [(f"d/{n}.{x}", b"%d" % n) for n in numbers for x in ("txt", "cls")]


def samples(source, **arguments):
    return [row for batch in Loader(source, 7, **arguments) for row in zip(*batch, strict=True)]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("shuffle", [False, "chunks"])
def test_members_in_any_order_make_whole_samples(compress, shuffle, tmp_path):
    shards = [members_of(range(20)), members_of(range(20, 25)), members_of(range(25, 40))]
    for number in (0, 2):
        random.Random(number).shuffle(shards[number])
    paths = [write_tar(tmp_path / f"{n}.tar", x, compress=compress) for n, x in enumerate(shards)]
    source = WebDataset(paths, fields=["__key__", "txt", "cls"])
    found = samples(pickle.loads(pickle.dumps(source)), shuffle=shuffle)
    assert sorted(found, key=lambda row: row[2]) == [(f"d/{n}", str(n), n) for n in range(40)]
    first_seen = dict.fromkeys(name.partition(".")[0] for shard in shards for name, _ in shard)
    assert [source[n][0] for n in range(40)] == list(first_seen)


def test_only_samples_that_really_lack_a_member_are_dropped(tmp_path):
    names = ["a.txt", "b.txt", "c.text", "d.cls", "c.cls", "a.cls"]
    path = write_tar(tmp_path / "a.tar", [(name, b"%d" % n) for n, name in enumerate(names)])
    assert samples(WebDataset(path, "drop", fields=["txt;text", "cls"])) == [("0", 5), ("2", 4)]
    with pytest.raises(DataError, match=r"sample 1, field 'cls'.*has only b\.txt"):
        samples(WebDataset(path, fields=["txt;text", "cls"]))


def test_dropping_keeps_the_order_in_which_the_first_field_is_stored(tmp_path):
    names = ["a.cls", "b.cls", "c.cls", "c.txt", "a.txt", "b.txt"]
    path = write_tar(tmp_path / "a.tar", [(name, b"%d" % n) for n, name in enumerate(names)])
    assert list(WebDataset(path, "drop", fields="txt")) == ["3", "4", "5"]


def test_a_key_that_comes_again_with_the_same_members_is_another_sample(tmp_path):
    again = [(name, b"1" + content) for name, content in members_of(range(2))]
    path = write(tmp_path / "a.tar", tar_bytes(members_of(range(2))) + tar_bytes(again))
    assert samples(path, fields=["txt", "cls"]) == [(str(n), n) for n in (0, 1, 10, 11)]


@pytest.mark.parametrize("options", ["-cf", "-czf", "--format=pax -cf"])
def test_links_within_a_tar_give_their_targets_content(options, tmp_path):
    long = "x" * 120
    root = tmp_path / "root"
    for name in ("a.txt", f"blobs/{long}"):
        write(root / name, name.encode())
    os.link(root / "a.txt", root / "b.txt")
    (root / "inner").mkdir()
    for name, target in {"c": f"blobs/{long}", "inner/d": "../a.txt", "e": "./inner/d.txt"}.items():
        (root / f"{name}.txt").symlink_to(target)
    subprocess.run(["tar", "-C", root, *options.split(), tmp_path / "a.tar", "."], check=True)
    write_tar(tmp_path / "0.tar", [("first.txt", b"first")])
    found = dict(samples(WebDataset(tmp_path / "*.tar", fields=["__key__", "txt"])))
    expected = dict.fromkeys(["./a", "./b", "./inner/d", "./e"], "a.txt")
    assert found == {"first": "first", "./c": f"blobs/{long}", **expected}


@pytest.mark.parametrize("target", ["/etc/hostname", "../outside.txt", "a.txt"])
def test_a_link_that_leads_to_no_member_is_a_bad_sample(target, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("a.txt")
        link.type, link.linkname = tarfile.SYMTYPE, target
        archive.addfile(link, io.BytesIO())
    with pytest.raises(DataError, match=f"a link to {target}, which is no file in this archive"):
        WebDataset(tmp_path / "a.tar")[0]


def test_ids_and_labels_that_are_text_come_as_text(tmp_path):
    rows = [("17", "cat", "1"), ("18", "4", "2"), ("a9f0", "dog", "3")]
    for n, row in enumerate(rows):
        named = zip(("id", "cls", "index"), row, strict=True)
        write_tar(tmp_path / f"{n}.tar", [(f"{n}.{x}", text.encode()) for x, text in named])
    found = samples(tmp_path, fields=["id", "cls", "index"])
    assert found == [(name, label, int(index)) for name, label, index in rows]
    with pytest.raises(ValueError, match="hold text"):
        WebDataset(tmp_path, fields=Array("cls", "int32"))
