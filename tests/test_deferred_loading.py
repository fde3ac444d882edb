"""Deferral inside a loader: where it applies, what it spares, and what it reports."""

import random

import numpy as np
import PIL.Image
import PIL.ImageFile
import pytest
import torch
import torchvision
from deferring import Calls, assert_unseen, described, jpeg, loader_of, opened, run
from helpers import MEAN, STD, picture, write
from PIL import ImageDraw
from PIL.JpegImagePlugin import JpegImageFile
from torchvision import transforms as v1
from torchvision.transforms import v2

from turboloader import Loader, _core
from turboloader._workers.deferred import images, loading
from turboloader._workers.deferred.images import deferred_pixels
from turboloader._workers.deferred.patching import patches
from turboloader._workers.deferred.recorders import geometry

PHOTOS = [jpeg((200 + 9 * n, 150), seed=n) for n in range(6)]
TRAIN = v1.Compose(
    [v1.RandomResizedCrop(48), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)]
)


def sample(index):
    return TRAIN(opened(PHOTOS[index]).convert("RGB")), random.random()


class InBatches(Calls):
    def __getitems__(self, indices):
        return [sample(index) for index in indices]


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        torch.manual_seed(0)
        random.seed(0)
        return map(sample, range(6))


def collate_indices(indices):
    return [sample(index) for index in indices]


PLACES = {
    "__getitem__": (Calls(sample, 6), list),
    "__getitems__": (InBatches(None, 6), list),
    "__next__": (Stream(), list),
    "collate_fn": (range(6), collate_indices),
}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("place", PLACES)
def test_batches_are_those_without_deferral(place, workers):
    dataset, collate_fn = PLACES[place]
    on, off = (
        loader_of(dataset, 4, num_workers=workers, collate_fn=collate_fn, defer=defer)
        for defer in (True, False)
    )
    assert described(list(on)) == described(list(off))
    assert (on.stats()["deferred_samples"], off.stats()["deferred_samples"]) == (6, 0)


@pytest.mark.slow
def test_spawned_workers_defer_too():
    loader = loader_of(Calls(sample, 6), 3, num_workers=1, multiprocessing_context="spawn")
    expected = loader_of(Calls(sample, 6), 3, defer=False)
    assert described(list(loader)) == described(list(expected))
    assert loader.stats()["deferred_samples"] == 6


def test_real_photos_give_the_same_batches(photos):
    dataset = Calls(lambda index: TRAIN(PIL.Image.open(photos[index]).convert("RGB")), 40)
    on, off = (loader_of(dataset, 20, defer=defer) for defer in (True, False))
    assert described(list(on)) == described(list(off))


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    "steps",
    [
        [v1.ToTensor(), v1.Normalize([0.5], [0.25])],
        [v1.Grayscale(3), v1.ToTensor(), v1.Normalize(MEAN, STD, inplace=True)],
        [v1.Grayscale(3), v1.ToTensor(), v1.Normalize(MEAN, (1, 0, 1))],
        [v1.Grayscale(3), v1.PILToTensor(), v1.Normalize(MEAN, STD)],
        [v2.RGB(), v1.PILToTensor(), v1.ConvertImageDtype(torch.float), v1.Normalize(MEAN, STD)],
        [v2.RGB(), v2.ToImage(), v2.ToDtype(torch.float, True), v2.Normalize(MEAN, STD)],
        [v2.RGB(), v2.PILToTensor(), v2.ToDtype(torch.half, True), v2.Normalize(MEAN, STD)],
        [v1.Resize((1, 7)), v1.ToTensor()],
    ],
)
def test_tensors_are_torchvisions_in_values_type_and_strides(steps, mode):
    transform = v1.Compose([v1.CenterCrop((70, 90)), *steps])
    assert_unseen(lambda: transform(opened(PHOTOS[0]).convert(mode)))


@pytest.fixture
def decodes(monkeypatch):
    """Lists the shapes of what the core has made from any of the photos."""
    shapes, real = [], _core.transform_jpeg

    def watched(data, *arguments):
        shapes.extend([arguments[-1].shape] * (data in PHOTOS))
        return real(data, *arguments)

    monkeypatch.setattr(_core, "transform_jpeg", watched)
    return shapes


def test_a_recipe_goes_from_bytes_to_its_result_in_one_call_with_the_index(decodes, cache):
    loader = loader_of(Calls(sample, 6), 3)
    list(loader)
    assert decodes == [(3, 48, 48)] * 6
    assert loader.stats()["indexed_samples"] == 6


def test_the_images_between_v2s_steps_are_never_made(decodes):
    steps = [v2.RandomResizedCrop(48), v2.RandomHorizontalFlip(), v2.ColorJitter(hue=0.1)]
    transform = v2.Compose([*steps, v2.RandomRotation(9), v2.ToImage()])
    list(loader_of(Calls(lambda n: transform({"image": opened(PHOTOS[n]), "label": n}), 6), 3))
    assert decodes == [(48, 48, 3)] * 6


def test_a_crop_of_a_turned_photo_comes_before_the_turn():
    def load():
        upright = opened(PHOTOS[0]).transpose(PIL.Image.ROTATE_270)
        pixels = deferred_pixels(upright.crop((5, 9, 70, 90)).resize((20, 30)))
        return pixels.original.shape

    assert run(load)[0] == (20, 30, 3)


def test_small_images_let_go_of_the_large_ones_that_they_come_from(monkeypatch):
    def load():
        small = [picture((200, 150)).resize((9, 9)) for _ in range(20)]
        return sum(deferred_pixels(each) is not None for each in small)

    assert run(load)[0] == 20
    monkeypatch.setattr(images, "_MAX_HELD_BYTES", 400_000)
    assert run(load)[0] <= 5


def test_tensors_can_still_be_resized():
    assert_unseen(
        lambda: v1.Normalize(MEAN, STD)(v1.ToTensor()(opened(PHOTOS[0]))).resize_(10**5).shape
    )


def test_deferral_works_without_the_index(monkeypatch):
    monkeypatch.setenv("TURBOLOADER_JPEG_INDEX", "0")
    assert_unseen(lambda: sample(0))


def test_an_image_that_the_dataset_keeps_is_decoded_once(decodes):
    kept = {}

    def load(index):
        if index not in kept:
            kept[index] = opened(PHOTOS[index]).convert("RGB")
        return TRAIN(kept[index])

    loader = loader_of(Calls(load, 2), 2)
    list(loader)
    decodes.clear()
    later = list(loader)
    assert decodes == []
    expected = loader_of(Calls(load, 2), 2, defer=False)
    expected.set_epoch(1)
    assert described(later) == described(list(expected))


def test_the_views_of_an_image_share_one_decoding(decodes):
    def views(index):
        image = opened(PHOTOS[index]).convert("RGB")
        return [TRAIN(image) for _ in range(5)]

    on, off = (list(loader_of(Calls(views, 3), 3, defer=defer)) for defer in (True, False))
    assert described(on) == described(off)
    # Only the first view of a batch cannot know that others will follow.
    assert decodes == [(3, 48, 48), (150, 200, 3), (150, 209, 3), (150, 218, 3)]


def test_deferral_resumes_when_images_follow_batches_without_any():
    loader = loader_of(Calls(lambda n: n if n < 20 else [sample(n % 6) for _ in range(20)], 23))
    list(loader)
    assert loader.stats()["deferred_samples"] >= 2


def current_functions():
    owners = [(patch.target.find_owner(), patch.target.name) for patch in patches.table]
    return [getattr(owner, name, None) for owner, name in owners]


def test_the_libraries_have_their_own_functions_between_batches_and_after_errors():
    before, batches = current_functions(), iter(loader_of(Calls(sample, 7), 4))
    next(batches)
    assert current_functions() == before
    with pytest.raises(IndexError):
        next(batches)
    assert current_functions() == before


def test_every_patch_finds_its_function():
    assert [patch.target for patch in patches.table if patch.original() is None] == []


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (PIL.Image, "open"),
        *((PIL.Image.Image, name) for name in ("convert", "copy", "crop", "resize", "load")),
        (PIL.ImageFile.ImageFile, "load"),
        (JpegImageFile, "load"),
        (JpegImageFile, "load_read"),
        (v1.functional, "to_tensor"),
        (v1.functional, "normalize"),
    ],
)
def test_a_scripts_own_patch_is_called(owner, name, monkeypatch):
    calls, real = [], getattr(owner, name)

    def patched(*args, **kwargs):
        calls.append(name)
        return real(*args, **kwargs)

    def load():
        calls.clear()
        return sample(0), bool(calls)

    monkeypatch.setattr(owner, name, patched)
    assert assert_unseen(load, is_deferred=None)[1]
    assert getattr(owner, name) is patched


def test_a_patch_that_the_dataset_makes_stays(monkeypatch):
    monkeypatch.setattr(PIL.Image.Image, "resize", PIL.Image.Image.resize)

    def patch():
        inner = PIL.Image.Image.resize
        PIL.Image.Image.resize = lambda image, size: inner(image, size[::-1])

    run(patch)
    assert PIL.Image.new("L", (9, 9)).resize((3, 5)).size == (5, 3)
    assert assert_unseen(lambda: opened(PHOTOS[0]).resize((3, 5)))[2] == (5, 3)


def test_an_operation_that_is_not_exact_is_turned_off(monkeypatch):
    monkeypatch.setattr(geometry._resize, "is_exact", None)
    monkeypatch.setitem(geometry.FILTERS, PIL.Image.BICUBIC, _core.Interpolation.bilinear)
    assert_unseen(lambda: opened(PHOTOS[0]).crop((5, 5, 90, 90)).resize((30, 30)))
    assert geometry._resize.is_exact is False


def test_decoding_is_left_to_a_pillow_that_decodes_differently(monkeypatch):
    def differently(*arguments, real=_core.transform_jpeg):
        real(*arguments)
        arguments[-1].flat[5] ^= 1

    monkeypatch.setattr(loading._defer_jpeg, "is_exact", None)
    monkeypatch.setattr(_core, "transform_jpeg", differently)
    assert_unseen(lambda: opened(PHOTOS[0]).convert("RGB"), is_deferred=False)


def test_the_switch_refuses_other_values(monkeypatch):
    monkeypatch.setenv("TURBOLOADER_DEFER", "never")
    with pytest.raises(ValueError, match="TURBOLOADER_DEFER must be 0 or 1"):
        Loader(range(3))


def advice_for(dataset):
    list(loader := loader_of(dataset, 2))
    return str(loader.stats())


def drawing(index):
    ImageDraw.Draw(image := opened(PHOTOS[index]).convert("RGB"))
    return TRAIN(image)


def test_the_advice_names_the_call_that_needed_pixels_early():
    line = drawing.__code__.co_firstlineno + 1
    assert f"ImageDraw.Draw at test_deferred_loading.py:{line}" in advice_for(Calls(drawing, 6))
    assert "np.array at" in advice_for(Calls(lambda n: np.array(opened(PHOTOS[n])), 6))
    early = v2.Compose([v2.ToImage(), v2.RandomCrop(9)])
    assert "ToImage at test_deferred" in advice_for(Calls(lambda n: early(opened(PHOTOS[n])), 6))
    late = Calls(lambda n: ImageDraw.Draw(opened(PHOTOS[n]).resize((9, 9))).mode, 6)
    assert "needs the pixels" not in advice_for(late)


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
def test_the_advice_names_the_source_that_would_run_natively(tmp_path):
    paths = [write(tmp_path / "cats" / f"{n}.jpg", data) for n, data in enumerate(PHOTOS)]
    by_hand = Calls(lambda n: TRAIN(PIL.Image.open(paths[n])), 6)
    assert "turboloader.ImageFiles(paths, labels)" in advice_for(by_hand)
    folder = torchvision.datasets.ImageFolder(tmp_path, lambda image: TRAIN(image))
    assert f"turboloader.ImageFolder({str(tmp_path)!r})" in advice_for(folder)
