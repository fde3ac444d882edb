"""`loader.preview()` and `turboloader preview`."""

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import MEAN, STD, TRAIN, assert_same, encode, picture, write
from torchvision import datasets, transforms
from writers import write_hdf5

from turboloader import HDF5, Arrays, Image, Loader, Mask, Patches, Stack, Steps
from turboloader import transforms as T
from turboloader._cli import expression, main
from turboloader._loader.preview import grid

IMAGE = np.asarray(picture((224, 224)))


@pytest.fixture
def shown(monkeypatch):
    """The samples that are handed over to be drawn."""
    samples, draw = [], grid.draw
    monkeypatch.setattr(grid, "draw", lambda given: samples.extend(given) or draw(given))
    return samples


def first_cell(sheet):
    return np.asarray(sheet)[26 : 26 + 224, 8 : 8 + 224]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_normalisation_is_undone(dtype, tmp_path):
    transform = T.ToTensor(dtype, channels_last=True) | T.Normalize(MEAN, STD)
    sheet = Loader(Arrays(x=IMAGE[None]), transform=transform).preview(tmp_path / "a.png")
    np.testing.assert_allclose(first_cell(sheet), IMAGE, atol=dtype == "bfloat16")
    assert_same(np.asarray(PIL.Image.open(tmp_path / "a.png")), np.asarray(sheet))


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
def test_a_data_set_that_runs_in_python_is_shown_too(tmp_path, shown):
    write(tmp_path / "cat/a.png", encode(PIL.Image.fromarray(IMAGE), "PNG"))
    steps = [transforms.ToTensor(), torch.clone, transforms.Normalize(MEAN, STD)]
    dataset = torch.utils.data.Subset(
        datasets.ImageFolder(tmp_path, transforms.Compose(steps)), [0]
    )
    assert_same(first_cell(Loader(dataset, num_workers=2).preview()), IMAGE)
    assert shown[0].caption == "cat"


def test_masks_tint_all_but_the_background():
    mask = np.arange(224, dtype=np.uint8).repeat(224).reshape(1, 224, 224) // 100
    loader = Loader(Arrays(x=IMAGE[None], y=mask), fields=["x", Mask("y")], transform=T.ToTensor())
    tint = 2 * first_cell(loader.preview()).astype(int) - IMAGE
    assert_same(tint[:100], IMAGE[:100].astype(int))
    assert np.ptp(tint[100:200], axis=(0, 1)).max() <= 1 < abs(tint[100, 0] - tint[200, 0]).max()


def test_labels_views_and_mixes_are_shown_and_the_loader_is_left_alone(folder, shown):
    loader = Loader(folder, 4, transform=T.Views(TRAIN, T.Resize(20)), seed=0)
    before = loader.state_dict(), loader.stats()
    sheet = loader.preview(count=9)
    assert (loader.state_dict(), loader.stats()) == before
    assert {each.caption for each in shown} == {"class0", "class1", "class2"}
    assert [len(each.panels) for each in shown] == [2] * 9
    assert np.asarray(sheet)[8:26].min() < 100  # There is ink above the first row.

    Loader(folder, 4, transform=TRAIN, batch_transform=T.MixUp(alpha=9, num_classes=3)).preview()
    Loader(folder, 1, batch_transform=list).preview()  # Images of many sizes.
    assert any("% class0 + " in each.caption for each in shown[9:])


def test_the_command_draws_folders_masks_and_arrays(folder, tmp_path, shown, capsys):
    out = str(tmp_path / "grid.png")
    assert main(["preview", str(folder), "-o", out, "-n", "4", "-t", "T.Resize((9, 9))"]) == 0
    assert PIL.Image.open(out).size == (472, 508)
    assert "Resize((9, 9))" in capsys.readouterr().out

    write(tmp_path / "i/a.jpg", encode(picture(), "JPEG"))
    write(tmp_path / "m/a.png", encode(picture(mode="L"), "PNG"))
    assert main(["preview", f"{tmp_path}/i", "--masks", f"{tmp_path}/m", "-o", out]) == 0
    assert shown[-1].panels[0].mask.shape == (224, 224)
    assert shown[-1].caption.startswith("a.jpg, mask: ")

    arrays = {"x": IMAGE[None], "y": IMAGE[None, ..., 0], "label": np.array([7])}
    path = str(write_hdf5(tmp_path / "a.h5", **arrays))
    assert main(["preview", path, "--masks", "y", "-o", out]) == 0
    assert shown[-1].caption.startswith("7, mask: ")


def test_a_typed_pipeline_is_read_as_python_would_read_it():
    text = """T.RandomResizedCrop(9, ratio=(3/4, 4/3), interpolation=T.InterpolationMode.BICUBIC)
        | RandomApply([Pad(-1, {'mask': 3}), RandomInvert()], p=.2)  # A comment."""
    assert expression.parse("-t", text) == eval(f"({text}\n)", {"T": T, **vars(T)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("RandAugmnet()", "did you mean RandAugment"),
        ("Resize(", "is not a pipeline"),
        ("Resize", "is a class"),
        ("Resize(0)", "at least 1"),
        ("Normalize(MEAN, STD)", "write numbers out"),
        ("__import__('os').getcwd()", "expected transforms and plain values"),
    ],
)
def test_a_bad_pipeline_gets_one_line(folder, capsys, text, message):
    assert main(["preview", str(folder), "-t", text]) == 1
    assert message in capsys.readouterr().err


def test_frames_stacks_and_the_middle_slices_of_patches_are_shown(tmp_path, shown):
    volume = np.random.default_rng(0).integers(0, 256, (5, 8, 9), "u1")
    rows = Arrays(x=np.stack([IMAGE, IMAGE[::-1]]), planes=np.stack([volume] * 2))
    for source, count in [
        (Steps(rows, margin=(1, 0), fields=Image("x", at=[-1, 0])), 2),
        (Steps(rows, margin=(1, 0), fields=Stack(["planes"], keep=2)), 5),
        (Patches(HDF5(write_hdf5(tmp_path / "a.h5", x=volume)), (5, 8, 9)), 1),
    ]:
        Loader(source).preview()
        assert len(shown[-1].panels) == count
    assert_same(shown[-1].panels[0].pixels[..., 0], volume[2])
