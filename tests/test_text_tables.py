"""CSV and JSON Lines files, as people save them, give the clean file's samples."""

import gzip
import shutil

import numpy as np
import pytest
from helpers import assert_same, chw, pillow_pixels, write, write_image
from writers import batches, read_all

import turboloader
from turboloader import Array, DataError, Image, Label, Table

pytestmark = pytest.mark.filterwarnings("ignore:skipped")

CLEAN = 'file,id,kg,species\ncats/a.png,007,1.5,cat\nb.png,010,20,"dog, old"\n'
SEMICOLONS = "file;id;kg;species\ncats/a.png;007;1.5;cat\nb.png;010;20;dog, old\n"
AS_SAVED = {
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace("1.5", "1,5"),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "a title": "Animals of 2024\n\n" + CLEAN,
    "a title with commas": "Animals, weighed\n" + SEMICOLONS,
    "a padded title": "Animals,,,\nExported,today,,\n" + CLEAN,
    "a separator line": "sep=;\n" + SEMICOLONS,
    "blanks around cells": SEMICOLONS.replace(";", " ; "),
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "commas after samples alone": CLEAN.replace("\n", ",\n").replace("species,", "species"),
    "a title of one word": "Animals\n" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "capitals": CLEAN.replace("file,id,kg,species", "File,ID,Kg,SPECIES"),
    "backslashes": CLEAN.replace("cats/", ".\\cats\\"),
    "the header again": CLEAN.replace("cat\n", "cat\nfile,id,kg,species\n"),
}


@pytest.fixture
def images(tmp_path):
    paths = [
        write_image(tmp_path / "images" / name, seed=n)
        for n, name in enumerate(["cats/a.png", "b.png"])
    ]
    return np.stack([chw(pillow_pixels(path)) for path in paths])


def saved(tmp_path, text, name="a.csv"):
    return write(tmp_path / name, text.encode())


@pytest.mark.parametrize("text", [CLEAN, *AS_SAVED.values()], ids=["clean", *AS_SAVED])
def test_a_csv_as_people_save_it(tmp_path, images, text):
    source = Table(
        saved(tmp_path, text),
        tmp_path / "images",
        fields=[Image("file"), "id", "kg", Label("species")],
    )
    assert_same(batches(source), [(images, ["007", "010"], np.array([1.5, 20]), np.array([0, 1]))])
    assert source.classes == ["cat", "dog, old"]


def test_what_counts_as_a_number(tmp_path):
    text = "a;b;c;d;e;f\n1;NA;TRUE;1,234;12345678901234567890;\n+2;2e1;false;5;1;x\n"
    [batch] = batches(saved(tmp_path, text))
    expected = [
        np.array([1, 2]),
        np.array([np.nan, 20]),
        np.array([True, False]),
        ["1,234", "5"],
        ["12345678901234567890", "1"],
        ["", "x"],
    ]
    assert_same(list(batch.values()), expected)


@pytest.mark.parametrize("cells", ["1,234.5;2.5", "1.234,5;2,5", "1 234,5;2,5", "1'234.5;2.5"])
def test_separators_of_thousands(tmp_path, cells):
    text = "x;y\n" + "".join(f"{cell};a\n" for cell in [*cells.split(";"), "#DIV/0!"])
    assert_same(read_all(saved(tmp_path, text), fields="x"), np.array([1234.5, 2.5, np.nan]))


def test_a_stray_cell_among_numbers_is_named(tmp_path):
    with pytest.warns(UserWarning, match=r"a\.csv: 'x' is read as text, since row 4 holds '3 kg'"):
        batches(saved(tmp_path, "x\n1\n2\n3 kg\n4\n5\n"))


def test_one_label_that_is_typed_in_two_ways_does_not_become_two_classes(tmp_path):
    accents = Table(saved(tmp_path, "x\ncafé\ntea\ncafe\u0301\n"), fields=Label("x"))
    assert read_all(accents).tolist() == [0, 1, 0]
    for other in ("Tea", "tea."):
        path = saved(tmp_path, f"x\ntea\n{other}\n")
        with pytest.raises(ValueError, match="look like one class"):
            Table(path, fields=Label("x"))
        assert read_all(path, fields=Label("x", [other, "tea"])).tolist() == [1, 0]


def test_a_single_column_keeps_all_its_cells(tmp_path):
    prompts = ["a cat | 4k", "a dog | hd", "a city | 4k"]
    assert batches(saved(tmp_path, "\n".join(["prompt", *prompts]))) == [{"prompt": prompts}]
    path = saved(tmp_path, 'x\n1\n""\n\n2\n')
    assert_same(read_all(path, fields=Array("x", "float32")), np.array([1, np.nan, 2], "f4"))


@pytest.mark.parametrize(
    ("cells", "given", "classes", "labels"),
    [
        ("10 2 +2", None, [2, 10], [1, 0, 0]),
        ("10.5 1.10 1.1", None, ["1.1", "1.10", "10.5"], [2, 1, 0]),
        ("2.0 1.10", ["1.10", 2, "x"], ["1.10", 2, "x"], [1, 0]),
        ("1 None", ["None", "1"], ["None", "1"], [1, 0]),
    ],
)
def test_labels_that_look_like_numbers(tmp_path, cells, given, classes, labels):
    source = Table(saved(tmp_path, "\n".join(["x", *cells.split()])), fields=Label("x", given))
    assert (source.classes, read_all(source).tolist()) == (classes, labels)


def test_a_dtype_reads_the_numbers_in_text_and_names_the_cell_that_is_none(tmp_path):
    path, field = saved(tmp_path, "x,y\n007,a\n\n3 kg,b\n"), Array("x", "int32")
    assert_same(read_all(path, fields=field, on_error="skip"), np.array([7], "i4"))
    with pytest.raises(DataError, match=r"a\.csv, row 4 .*a whole number, found '3 kg'"):
        read_all(path, fields=field)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"a,b\n1,2\n3,4\n5,6,7\n", r"row 4 has 3 cell\(s\), but the header in row 1 has 2"),
        (b"f,text\n0.png,a\n1.png,b, c\n2.png,d, e\n3.png,f, g\n", "row 3 has 3 cell"),
        (b"a,b,c\n1,2\n3,4\n5,6\n", "row 2 has 2 cell"),
        (b"a,a\n1,2\n", "two columns are named 'a'"),
        ("a,b\n1,é\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("a,b\n".encode("utf-16"), "line 1 is not UTF-8"),
        (b"a.jpg,1\nb.jpg,2\n", "looks like a sample"),
        (b'a,b\n1,x\n2,"y\n3,z\n', "a quote in row 3 is never closed"),
    ],
)
def test_a_csv_that_cannot_be_read_rightly_says_why(tmp_path, content, cause):
    with pytest.raises(DataError, match=rf"a\.csv: .*{cause}"):
        turboloader.open(write(tmp_path / "a.csv", content))


def test_a_missing_file_is_named_with_its_row(tmp_path, images):
    path = saved(tmp_path, "Title\nfile,n\nb.png,1\n \nlost.png,2\n,3\n", "images/a.csv")
    with pytest.raises(DataError, match=r"lost\.png, named in row 5 of .*a\.csv .*No such file"):
        read_all(path, fields=Image("file"))
    assert_same(read_all(path, fields=Image("file"), on_error="skip"), images[1:])


def test_where_paths_count_from(tmp_path, images, monkeypatch):
    path, field = saved(tmp_path, "file\ncats/a.png\nb.png\n"), Image("file")
    with pytest.raises(DataError, match=r"cats/a\.png: neither this file.*root="):
        Table(path, fields=field)
    shutil.make_archive(tmp_path / "all", "zip", tmp_path, "images")
    for root in ("all.zip", "all.zip/images"):
        assert_same(read_all(Table(path, tmp_path / root, fields=field)), images)
    monkeypatch.chdir(tmp_path / "images")
    assert_same(read_all(path, fields=field), images)
    assert_same(read_all(saved(tmp_path, "file\ncats/a\nb\n", "ids.csv"), fields=field), images)
    write_image(tmp_path / "b.png")
    with pytest.raises(ValueError, match=r"both .* hold files.*root="):
        Table(path, fields=field)


def test_several_files_are_typed_together(tmp_path):
    saved(tmp_path, "id,x\n1,2\n", "0.csv")
    write(tmp_path / "1.csv.gz", gzip.compress(b"x;id\n0.5;02\n"))
    assert_same(batches(Table(tmp_path)), [{"id": ["1", "02"], "x": np.array([2, 0.5])}])
    assert Table(tmp_path).locate(1).endswith("1.csv.gz, row 2")


def test_json_lines(tmp_path):
    text = '\ufeff{"day": "2020-01-02", "ids": [1], "m": {"w": 1}}\r\n\r\n'
    text += '{"day": "2020-01-03", "ids": [2, 3]}'
    path = saved(tmp_path, text, "a.jsonl")
    found = batches(path, fields=["day", Array("ids", pad=0)])
    assert_same(found, [(["2020-01-02", "2020-01-03"], np.array([[1, 0], [2, 3]]))])
    with pytest.raises(DataError, match=r"a\.jsonl, line 3 .*'m\.w'.*null"):
        read_all(path, fields="m.w")
    for bad in ('{"a": 1}\n{"a": ', '[{"a": 1}]', '{"a": 1}\n{"a": "x"}'):
        with pytest.raises(DataError, match=r"a\.jsonl: it cannot be read as JSON Lines"):
            turboloader.open(saved(tmp_path, bad, "a.jsonl"))
