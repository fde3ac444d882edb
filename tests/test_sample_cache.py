"""`cache_bytes` changes no batch."""

import numpy as np
import pytest
from helpers import TRAIN, assert_same, encode, picture, write, write_image
from torch.utils import data
from writers import write_hdf5, write_tar

from turboloader import Array, DataError, Image, ImageFiles, Loader, Mask
from turboloader import transforms as T


def compare(dataset, budget=10**9, **arguments):
    """Gives the statistics of a third epoch."""
    plain, cached = (
        Loader(dataset, 4, True, seed=0, cache_bytes=n, **arguments) for n in (0, budget)
    )
    for _ in range(3):
        before = cached.stats()
        assert_same(list(cached), list(plain))
    return {key: cached.stats()[key] - before[key] for key in ("cached_samples", "bytes_read")}


@pytest.mark.parametrize(
    "transform",
    [
        TRAIN,
        T.Resize(40) | T.CenterCrop(32) | T.Normalize(0.5, 0.2),
        T.Pad(3) | T.Grayscale() | T.Resize(50) | T.RandomCrop(30) | T.RandAugment(),
        T.Resize((30, 30)) | np.invert | T.RandomCrop(9),
        T.Resize(40) | T.Views(TRAIN, T.CenterCrop(5)),
    ],
)
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_later_epochs_read_nothing_and_are_augmented_afresh(folder, transform, mode):
    if mode == "RGBA" and "0.485" in repr(transform):
        transform = T.Resize(40) | T.RandomResizedCrop(20)
    stats = compare(folder, fields=[Image("image", mode), "label"], transform=transform)
    assert stats == {"cached_samples": 21, "bytes_read": 0}


def test_the_budget_holds_samples_as_they_are_after_the_fixed_steps(folder):
    steps = T.Resize((50, 50)) | T.RandomCrop(9) | T.ToTensor()
    stats = compare(folder, 10.5 * 50 * 50 * 3, transform=steps)
    assert stats["cached_samples"] == 10
    assert stats["bytes_read"] > 0
    assert compare(folder, 1, transform=steps)["cached_samples"] == 0


def test_every_field_of_a_container_is_held(tmp_path):
    members = []
    for n in range(6):
        mask = encode(picture(seed=n, mode="L"), "PNG")
        members += [
            (f"{n}.jpg", encode(picture(seed=n), "JPEG")),
            (f"{n}.png", mask),
            (f"{n}.txt", b"ab" * n),
        ]
    fields = ["jpg", Mask("png"), "txt"]
    steps = T.Pad(2, {"mask": -1}) | T.RandomCrop(20)
    stats = compare(write_tar(tmp_path / "a.tar", members), fields=fields, transform=steps)
    assert stats == {"cached_samples": 6, "bytes_read": 0}

    drafts = [Image("jpg", draft=True), "txt"]
    assert compare(tmp_path / "a.tar", fields=drafts)["cached_samples"] == 0

    rng = np.random.default_rng(0)
    path = write_hdf5(
        tmp_path / "a.h5",
        {"compression": "gzip"},
        x=rng.random((6, 3, 20, 30), "f4"),
        y=rng.random((6, 5)),
    )
    stats = compare(path, fields=["x", Array("y", "f2")], transform=T.Resize(15) | T.RandomCrop(9))
    assert stats == {"cached_samples": 6, "bytes_read": 0}


@pytest.mark.filterwarnings("ignore:skipped", "ignore:replaced")
def test_the_same_samples_are_bad(tmp_path):
    paths = [write_image(tmp_path / f"{n}.jpg", (20 + 5 * n, 40)) for n in range(5)]
    source = ImageFiles([*paths, write(tmp_path / "cut.jpg", paths[4].read_bytes()[:-99])])
    for on_error in ("skip", "replace"):
        compare(source, transform=T.RandomCrop(30), on_error=on_error)
    with pytest.raises(DataError, match=r"cut\.jpg.*truncated"):
        list(Loader(source, cache_bytes=10**6))


def test_an_image_that_is_too_large_to_hold_whole_is_still_good(tmp_path):
    path = write(tmp_path / "thin.png", encode(picture((1, 30000)), "PNG"))
    assert compare([path], transform=T.Resize(256) | T.RandomCrop(9))["cached_samples"] == 0


def test_a_batch_can_be_changed_and_closing_lets_go(folder):
    loader = Loader(folder, None, fields="image", cache_bytes=10**8, output="numpy")
    expected = [image.copy() for image in loader]
    for image in loader:
        image[...] = 0
    assert_same(list(loader), expected)
    loader.close()
    list(loader)
    assert loader.stats()["cached_samples"] == 42


def test_it_is_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="cache_bytes has no effect"):
        Loader(data.Subset([1, 2], [0]), cache_bytes=9)
    with pytest.raises(ValueError, match="cache_bytes must be at least 0"):
        Loader(data.Subset([1, 2], [0]), cache_bytes=-1)
