"""Folders as people have them, lists of files, and `open`."""

import os
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from helpers import SMALL, encode, picture, pillow_pixels, write, write_image

import turboloader
from turboloader import Image, ImageFiles, ImageFolder, Index, Loader

JPEG = encode(picture(), "JPEG")


def fill(root, *names):
    for name in names:
        write(root / name, JPEG)
    return root


def names(source, root):
    return [os.path.relpath(source.locate(i), root) for i in range(len(source))]


def test_samples_and_classes_are_torchvisions(tmp_path):
    root = fill(
        tmp_path / "photos [2024]",
        *("cat/B.JPG", "cat/a.jpeg", "cat/with space (1) [x].Jpg", "cat/.dotted.jpg"),
        *("cat/in/z.jpg", "cat/in/deeper/y.png", "cat/in-2/x.jpg", "cat/in 3/w.jpg"),
        *("Dog/10.jpg", "Dog/9.jpg", "10/é.jpg", "9/a.jpg", "cat/folder.jpg/a.jpg"),
        *(os.fsdecode(b"caf\xe9/\xff.jpg"), os.fsdecode(b"caf\xe9/\xf0\x9f\x98\x80.jpg")),
    )
    write(root / "cat/notes.txt", b"no image")
    elsewhere = fill(tmp_path / "elsewhere", "a.jpg")
    (root / "linked").symlink_to(elsewhere)
    (root / "Dog/linked").symlink_to(elsewhere)
    (root / "Dog/link.jpg").symlink_to(elsewhere / "a.jpg")

    ours, theirs = turboloader.open(root), torchvision.datasets.ImageFolder(root)
    assert (ours.classes, ours.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    assert ours.targets == theirs.targets
    [(_, labels, paths)] = Loader(ours, 99, fields=["image", "label", "path"])
    assert list(zip(paths, labels.tolist(), strict=True)) == theirs.samples
    assert labels.dtype == torch.int64


def test_litter_is_neither_sample_nor_class(tmp_path):
    fill(tmp_path, "A/a.jpg", "B/b.jpg", "A/._a.jpg", "A/.DS_Store", "A/Thumbs.db", "._x.jpg")
    fill(tmp_path, "__MACOSX/A/a.jpg", "B/.ipynb_checkpoints/b-checkpoint.jpg", "B/__MACOSX/b.jpg")
    source = ImageFolder(tmp_path)  # "__MACOSX" sorts last here, so there is nothing to warn of.
    assert (names(source, tmp_path), source.classes) == (["A/a.jpg", "B/b.jpg"], ["A", "B"])


@pytest.mark.parametrize("litter", [".ipynb_checkpoints", "__MACOSX"])
def test_class_numbers_that_differ_from_torchvisions_are_warned_of(tmp_path, litter):
    fill(tmp_path, "cat/a.jpg", "dog/a.jpg", f"{litter}/a.jpg")
    with pytest.warns(UserWarning, match=f"differ from torchvision's.*{litter}") as caught:
        assert ImageFolder(tmp_path).class_to_idx == {"cat": 0, "dog": 1}
    assert caught[0].filename == __file__


def test_a_flat_folder_gives_bare_images(tmp_path):
    fill(tmp_path, "b.jpg", "a.jpg", ".ipynb_checkpoints/a.jpg")
    write(tmp_path / "labels/a.txt", b"")
    loader = Loader(tmp_path, 2)
    assert next(iter(loader)).shape == (2, 3, 30, 40)
    assert (names(loader.dataset, tmp_path), loader.dataset.classes) == (["a.jpg", "b.jpg"], [])
    with pytest.raises(ValueError, match="class folders"):
        Loader(tmp_path, fields=["image", "label"])


def test_what_a_folder_leaves_out_is_said(tmp_path):
    fill(tmp_path, "a/1.jpg", "c/1.jpg", "stray.jpg")
    (tmp_path / "b").mkdir()
    with (
        pytest.warns(UserWarning, match="no class"),
        pytest.warns(UserWarning, match="numbers.*: b"),
    ):
        assert ImageFolder(tmp_path).targets == [0, 2]


def test_rare_formats_and_names_without_a_suffix_are_found(tmp_path):
    fill(tmp_path, "a.gif", "b.jfif", "c", "d.jpg.bak", "e.h5")
    write(tmp_path / "README", b"no image")
    assert names(ImageFolder(tmp_path), tmp_path) == ["a.gif", "b.jfif", "c"]


def test_a_circle_of_links_repeats_nothing(tmp_path):
    fill(tmp_path, "a/b/1.jpg")
    (tmp_path / "a/b/up").symlink_to(tmp_path / "a")
    (tmp_path / "a/top").symlink_to(tmp_path)
    (tmp_path / "a/self").symlink_to("self")
    assert names(ImageFolder(tmp_path), tmp_path) == ["a/b/1.jpg"]


def test_an_empty_or_missing_folder_is_an_error_at_construction(tmp_path):
    (tmp_path / "class").mkdir()
    for path in (tmp_path, tmp_path / "class", tmp_path / "missing", tmp_path / "*.jpg"):
        for opener in (Loader, ImageFolder):
            with pytest.raises(FileNotFoundError) as caught:
                opener(path)
            assert str(path) in str(caught.value)


def test_relative_paths_survive_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(fill(tmp_path, "data/a/1.jpg"))
    sources = ImageFolder("data", fields="image"), ImageFiles(["data/a/1.jpg"])
    monkeypatch.chdir("/")
    for source in sources:
        assert (source[0].shape, source.locate(0)) == ((30, 40, 3), "data/a/1.jpg")


def test_open_takes_globs_brace_ranges_lists_and_files(tmp_path):
    fill(tmp_path, "08.jpg", "09.jpg", "10.jpg", "in/[1].jpg")

    def opened(path):
        return names(turboloader.open(path), tmp_path)

    assert opened(f"{tmp_path}/0*.jpg") == ["08.jpg", "09.jpg"]
    assert opened(f"{tmp_path}/{{09..10}}.jpg") == ["09.jpg", "10.jpg"]
    assert opened(f"{tmp_path}/{{10,08}}.jpg") == ["10.jpg", "08.jpg"]
    assert opened(tmp_path / "in/[1].jpg") == ["in/[1].jpg"]
    assert opened([tmp_path / "10.jpg", bytes(tmp_path / "08.jpg")]) == ["10.jpg", "08.jpg"]
    assert len(opened(f"{tmp_path}/**/*.jpg")) == 4
    assert turboloader.open([tmp_path / "08.jpg"], "label", labels=[7])[0] == 7
    with pytest.raises(FileNotFoundError, match=r"11\.jpg"):
        opened(f"{tmp_path}/{{09..11}}.jpg")
    with pytest.raises(ValueError, match="no known format"):
        opened(write(tmp_path / "notes.txt", b"text"))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 4], np.uint8),
        np.array([[0.5, 1], [2, 3]], ">f4"),
        np.array([True, False]),
        torch.tensor([1.5, 2.5], dtype=torch.float16),
        pd.Series([5, 6], index=[1, 0]),
        pd.DataFrame({"x": [1.0, 2.0], "y": [3.0, 4.0]}, index=[9, 7]),
    ],
)
def test_labels_keep_their_type_and_are_read_by_position(tmp_path, labels):
    paths = pd.Series([write_image(tmp_path / f"{i}.jpg") for i in range(2)], index=[1, 0])
    [(_, found)] = Loader(ImageFiles(paths, labels), 2)
    assert found.tolist() == np.asarray(labels).tolist()
    assert found.numpy().dtype == np.asarray(labels).dtype.newbyteorder("=")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"paths": []}, ValueError, "empty"),
        ({"paths": "/"}, ValueError, "is a folder"),
        ({"paths": pd.DataFrame({"path": ["a.jpg"]})}, TypeError, "one column"),
        ({"paths": [3]}, TypeError, "expected paths"),
        ({"paths": {"a"}}, TypeError, "no order"),
        ({"paths": ["a\0b"]}, ValueError, "NUL"),
        ({"labels": [1, 2]}, ValueError, "each of 1 paths"),
        ({"labels": ["cat"]}, TypeError, "numbers"),
        ({"fields": "imgae"}, ValueError, "there are image, path"),
        ({"fields": []}, ValueError, "empty"),
        ({"fields": [Index]}, TypeError, "a field is"),
        ({"fields": Image("path")}, ValueError, "no images"),
        ({"fields": Image("image", layout="HW")}, ValueError, "encoded"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        ImageFiles(**{"paths": ["a.jpg"], **arguments})


def test_a_source_is_a_picklable_map_style_data_set(folder):
    source = pickle.loads(pickle.dumps(ImageFolder(folder)))
    image, label = source[-1]
    assert np.array_equal(image, pillow_pixels(source.locate(20)))
    assert label == 2
    assert len(list(source)) == 21
    stock = torch.utils.data.DataLoader(source, num_workers=1)
    assert [int(label) for _, label in stock] == source.targets


def test_a_subset_is_a_source_of_its_own(folder):
    whole = ImageFolder(folder)
    assert len(whole.targets) == 21
    part = whole.subset([20, 0, 7, 0]).subset(range(3))
    assert (part.targets, part.classes, part.locate(0)) == (
        [2, 0, 1],
        whole.classes,
        whole.locate(20),
    )
    [(_, labels, indices)] = Loader(part, 3, fields=["image", "label", Index()], transform=SMALL)
    assert (labels.tolist(), indices.tolist()) == ([2, 0, 1], [0, 1, 2])
    assert list(Loader(whole.subset([]))) == []
    with pytest.raises(IndexError, match="21 is out of range"):
        whole.subset([21])
    with pytest.raises(TypeError, match="integer"):
        whole.subset(np.ones(21, bool))


def test_nothing_is_written_beside_the_data(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "copy")
    before = sorted(root.rglob("*"))
    list(Loader(root, 4, transform=SMALL))
    assert sorted(root.rglob("*")) == before


def test_a_glob_leaves_out_litter_and_folders(tmp_path):
    root = fill(tmp_path / ".data", "a/1.jpg", "a/Thumbs.db", "a/@eaDir/1.jpg", "__MACOSX/a/1.jpg")
    assert names(turboloader.open(f"{root}/**"), root) == ["a/1.jpg"]
