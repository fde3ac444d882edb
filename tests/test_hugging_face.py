"""Hugging Face's datasets run natively where that gives the batches which Python would."""

import datasets
import numpy as np
import PIL.Image
import pytest
import torch
from helpers import assert_same, encode, picture
from torch.utils.data import DataLoader, Subset
from torchvision import transforms
from torchvision.transforms import v2

import turboloader
from turboloader import Array, Label, Loader, Table

RECIPE = transforms.Compose([transforms.CenterCrop(20), transforms.ToTensor()])


def pets(mode="RGB"):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    files = [
        encode(picture(seed=n, mode=mode), "JPEG", **{"exif": exif} if n % 2 else {})
        for n in range(12)
    ]
    columns = {
        "image": [{"bytes": each, "path": None} for each in files],
        "label": [n % 2 for n in range(12)],
        "kg": np.arange(12, dtype="f4"),
        "name": list("abcdefghijkl"),
    }
    dataset = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    return dataset.cast_column("label", datasets.ClassLabel(names=["dog", "cat"]))


def by_torch(dataset):
    samples = [{**sample, "image": RECIPE(sample["image"])} for sample in dataset]
    return list(DataLoader(samples, 5))


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    "choose",
    [
        lambda x: x,
        lambda x: x.select(range(3, 9)),
        lambda x: x.shuffle(seed=0).filter(lambda row: row["kg"] != 4),
        lambda x: x.train_test_split(0.5, seed=0)["test"].rename_column("kg", "weight"),
        lambda x: datasets.concatenate_datasets([x.select([5, 1]), x]),
        lambda x: Subset(x.shuffle(seed=1), [7, 0, 3]),
    ],
)
def test_a_dataset_with_a_transform_for_its_images_is_native(tmp_path, choose, mode):
    pets(mode).save_to_disk(tmp_path / "pets")
    dataset = choose(datasets.load_from_disk(tmp_path / "pets"))
    loader = Loader(dataset, 5, transform={"image": RECIPE})
    assert_same(list(loader), by_torch(dataset))
    assert loader.stats()["bytes_read"] == loader.stats()["deferred_samples"] == 0
    assert loader._plan.summary.is_native


def test_scripts_that_expect_pythons_objects_still_get_them():
    tokens = datasets.Dataset.from_dict({"ids": [[1, 2], [3, 4]], "x": [0.5, 1.0]})
    for dataset in (
        tokens,
        tokens.with_format("torch"),
        tokens.with_transform(lambda x: {"y": x["x"]}),
    ):
        assert_same(list(Loader(dataset, 2)), list(DataLoader(dataset, 2)))
    assert next(iter(Loader(tokens, 2, collate_fn=list))) == list(tokens)
    assert next(iter(Loader(pets(), 2, transform={"image": lambda image: image.width})))[
        "image"
    ].tolist() == [40, 30]
    assert torch.equal(
        next(iter(Loader(tokens, 2, fields=Array("ids", pad=0)))), torch.tensor([[1, 2], [3, 4]])
    )


def test_a_transform_that_is_set_later_takes_effect():
    loader = Loader(dataset := pets(), 12, transform={"image": RECIPE})
    dataset.set_transform(lambda rows: {"image": rows["image"], "more": rows["kg"]})
    assert list(next(iter(loader))) == ["image", "more"]
    with pytest.raises(ValueError, match=r"with_format\(None\)"):
        Table(dataset)
    with pytest.raises(TypeError, match="has the splits train, test"):
        Loader(pets().train_test_split(2))


@pytest.mark.parametrize("save", ["to_parquet", "save_to_disk"])
def test_its_files_mark_their_images_and_name_their_classes(tmp_path, save):
    getattr(pets(), save)(path := tmp_path / "pets")
    if path.is_dir():  # This leaves a file of its own there.
        datasets.load_from_disk(path).map(lambda row: {"kg": 0})
    source = turboloader.open(path, ["image", Label("label")])
    assert source.classes == turboloader.open(path).classes == ["dog", "cat"]
    expected = [(batch["image"], batch["label"]) for batch in by_torch(pets())]
    assert_same(list(Loader(source, 5, transform=RECIPE)), expected)
    assert turboloader.open(path, Label("label", ["cat", "dog"]))[0] == 1


def test_grey_images_at_the_start_do_not_turn_the_rest_grey():
    dataset = datasets.concatenate_datasets([pets("L"), pets()])
    recipe = v2.Compose([v2.RGB(), v2.CenterCrop(20), v2.ToImage()])
    [batch] = Loader(dataset, 24, transform={"image": recipe})
    assert torch.equal(batch["image"], torch.stack([recipe(row["image"]) for row in dataset]))


@pytest.mark.parametrize("make", [Table, turboloader.open])
def test_a_folder_that_lacks_a_shard_is_refused(tmp_path, make):
    pets().save_to_disk(tmp_path, num_shards=3)
    (tmp_path / "data-00001-of-00003.arrow").unlink()
    with pytest.raises(ValueError, match="only 2 of the 3 shards"):
        make(tmp_path)
    assert len(make(tmp_path / "*.arrow")) == 8
