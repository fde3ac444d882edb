"""The form of batches, the hooks, and the arguments."""

import collections
import itertools
import pickle

import numpy as np
import pytest
import torch
from helpers import SMALL, TRAIN, assert_same, flat, index_loader
from torchvision.transforms import v2

from turboloader import Arrays, DataError, Image, ImageFolder, Index, Loader
from turboloader import transforms as T
from turboloader._util.cpus import default_workers


def test_a_folder_gives_images_and_labels(folder):
    loader = Loader(folder, 8, transform=TRAIN)
    batches = list(loader)
    assert [tuple(images.shape) for images, _ in batches] == [(8, 3, 32, 32)] * 2 + [(5, 3, 32, 32)]
    assert flat(labels for _, labels in batches) == loader.dataset.targets
    assert (len(loader), batches[0][0].dtype) == (3, torch.float32)
    assert (loader.batch_size, loader.drop_last, loader.collate_fn) == (8, False, None)


@pytest.mark.parametrize("batch_size", [1, 7, 8, 99])
@pytest.mark.parametrize("drop_last", [False, True])
def test_batches_are_cut_as_torch_cuts_them(folder, batch_size, drop_last):
    ours = index_loader(folder, batch_size, drop_last=drop_last)
    theirs = torch.utils.data.DataLoader(range(21), batch_size, drop_last=drop_last)
    assert len(ours) == len(theirs)
    assert [b.tolist() for b in ours] == list(ours.batch_sampler) == [b.tolist() for b in theirs]


def test_samplers_are_followed_index_for_index(folder):
    assert flat(index_loader(folder, 2, sampler=torch.tensor([5, 5, 0]))) == [5, 5, 0]
    by_batch = index_loader(folder, 1, batch_sampler=[[3], [1, 2]])
    assert ([batch.tolist() for batch in by_batch], len(by_batch)) == ([[3], [1, 2]], 2)
    endless = index_loader(folder, 2, sampler=itertools.cycle([1, 2, 3]))
    assert flat(itertools.islice(endless, 3)) == [1, 2, 3] * 2
    with pytest.raises(IndexError, match="21 is out of range"):
        list(index_loader(folder, sampler=[21]))


def test_fields_give_the_batch_its_form(folder):
    def first(fields, **arguments):
        return next(iter(Loader(folder, 2, fields=fields, output="numpy", **arguments)))

    assert first("image", transform=SMALL).dtype == np.uint8
    assert_same(first(["label"]), (np.array([0, 0]),))
    batch = first({"x": Image("image", "L"), "i": Index(), "p": "path"}, transform=SMALL)
    assert (batch["x"].shape, batch["i"].tolist()) == ((2, 1, 8, 8), [0, 1])
    assert batch["p"] == [str(folder / "class0/00.jpg"), str(folder / "class0/01.png")]


def test_no_batch_size_gives_single_samples(folder):
    image, label = next(iter(Loader(folder, None)))
    assert (image.shape, label.shape) == ((3, 140, 90), ())


def test_a_batch_is_yours_until_its_last_view_is_gone(folder):
    loader, twin = (Loader(folder, 2, True, transform=TRAIN, fields="image", seed=0) for _ in "ab")
    views = [batch[0, 1].numpy() for batch in loader]
    for batch in itertools.chain(loader, loader):
        batch.zero_()
    loader.close()
    assert_same(views, [batch[0, 1].numpy().copy() for batch in twin])


def test_buffers_are_reused_and_shared_with_torch(folder):
    loader = Loader(folder, 3, transform=T.Resize((700, 700)), fields="image", prefetch_factor=2)
    held, addresses = [], set()
    for _ in range(8):
        for batch in loader:
            addresses.add(batch.data_ptr())
            held.append(np.empty(batch.numel(), np.uint8))  # It would take a freed buffer's place.
    assert len(addresses) <= len(held) / 2


def test_unequal_images_are_an_error_that_names_two_of_them(folder):
    for workers, transform in itertools.product((0, 3), (None, np.flipud)):
        with pytest.raises(DataError, match=r"01\.png.*\(3, 137, 95\).*00\.jpg.*\(3, 140, 90\)"):
            next(iter(Loader(folder, 8, num_workers=workers, transform=transform)))


@pytest.mark.parametrize(("output", "kind"), [("torch", torch.Tensor), ("numpy", np.ndarray)])
def test_collate_fn_gets_transformed_samples_in_the_output_type(folder, output, kind):
    samples = next(iter(Loader(folder, 2, collate_fn=list, transform=T.Resize(9), output=output)))
    assert [(type(x), tuple(x.shape), int(y)) for x, y in samples] == [
        (kind, (3, 14, 9), 0),
        (kind, (3, 12, 9), 0),
    ]


def test_torchs_own_collate_gives_our_batches(folder):
    def batches(**arguments):
        return [list(b) for b in Loader(folder, 4, transform=TRAIN, seed=0, **arguments)]

    assert_same(batches(collate_fn=torch.utils.data.default_collate), batches())
    assert_same(batches(sample_transform=lambda sample, rng: sample), batches())


def test_sample_transform_gets_numpy_and_a_keyed_generator(folder):
    Pair = collections.namedtuple("Pair", "mean name")

    def augment(sample, rng):
        image, label = sample
        assert (type(image), image.shape) == (np.ndarray, (3, 8, 8))
        return {"draw": rng.random(), "pair": Pair(image.mean(), f"class {label}")}

    def build(batch_size):
        return Loader(folder, batch_size, transform=SMALL, sample_transform=augment, seed=0)

    loader = build(21)
    [first], [second] = loader, loader
    assert (first["pair"].mean.shape, first["pair"].name[-1]) == ((21,), "class 2")
    assert len({*first["draw"].tolist(), *second["draw"].tolist()}) == 42
    assert flat(batch["draw"] for batch in build(4)) == first["draw"].tolist()


def test_batch_transform_comes_last(folder):
    loader = index_loader(folder, 20, collate_fn=sum, batch_transform=lambda total: -total)
    assert list(loader) == [-190, -20]


@pytest.mark.parametrize(("output", "kind"), [("torch", torch.Tensor), ("numpy", np.ndarray)])
def test_callables_get_hwc_numpy_before_to_tensor_and_chw_output_after(folder, output, kind):
    seen = set()

    def look(image):
        seen.add((type(image), tuple(image.shape)))
        return image

    def batches(transform):
        return list(Loader(folder, 4, transform=transform, output=output))

    resize, convert = T.Resize((8, 9)), T.ToTensor(channels_last=True)
    found = batches(resize | look | convert | look)
    assert seen == {(np.ndarray, (8, 9, 3)), (kind, (3, 8, 9))}
    assert_same(found, batches(resize | convert))
    assert np.asarray(found[0][0]).strides[1] == 4


def test_callables_may_return_other_things(folder):
    def first(transform):
        return next(iter(Loader(folder, 2, fields="image", transform=SMALL | transform)))

    assert first(lambda image: image[..., 0]).shape == (2, 1, 8, 8)
    assert first(T.ToTensor() | torch.flatten).shape == (2, 192)
    assert [view.shape for view in first(T.ToTensor() | (lambda x: (x, x[:1])))] == [
        (2, 3, 8, 8),
        (2, 1, 8, 8),
    ]
    assert first(T.ToTensor("bfloat16") | torch.neg | T.Normalize(0, 2)).dtype == torch.bfloat16
    assert first(T.ToTensor() | v2.RandomErasing(1, value=7)).max() == 7
    with pytest.raises(TypeError, match="returned None"):
        first(lambda image: None)


def test_a_dict_of_transforms_reaches_any_field(folder):
    transform = {"image": SMALL, "label": lambda label: np.eye(3)[label], "path": len}
    [(images, labels, lengths)] = Loader(folder, 21, fields=list(transform), transform=transform)
    assert (images.shape, labels.shape, lengths.shape) == ((21, 3, 8, 8), (21, 3), (21,))


def test_stats_count_what_was_delivered(folder):
    loader = Loader(folder, 4, transform=TRAIN)
    next(iter(loader))
    assert loader.stats()["samples"] == 4
    before = loader.stats()["bytes_read"]
    list(loader)
    stats = loader.stats()
    assert (stats["native"], stats["samples"], stats["errors"], stats["fallback_samples"]) == (
        True,
        25,
        0,
        0,
    )
    assert stats["bytes_read"] - before == sum(path.stat().st_size for path in folder.glob("*/*"))
    assert min(stats["wait_seconds"], *stats["stage_seconds"].values()) > 0


def test_torchs_other_keywords_are_taken(folder):
    loader = index_loader(
        folder, persistent_workers=True, prefetch_factor=1, in_order=False, timeout=30
    )
    assert flat(loader) == list(range(21))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU to pin for")
def test_pin_memory_without_a_gpu_says_so(folder):
    with pytest.warns(UserWarning, match="will not be pinned"):
        Loader(folder, pin_memory=True)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"batch_size": 2.0}, ValueError, "batch_size must be an integer"),
        ({"batch_size": None, "drop_last": True}, ValueError, "drop_last"),
        ({"num_workers": -1}, ValueError, "num_workers"),
        ({"shuffle": "yes"}, ValueError, "shuffle"),
        ({"shuffle": True, "sampler": [0]}, ValueError, "shuffle"),
        ({"batch_size": 2, "batch_sampler": [[0]]}, ValueError, "batch_sampler"),
        ({"on_error": "ignore"}, ValueError, "'raise', 'skip', 'replace'"),
        ({"output": "tensorflow"}, ValueError, "numpy"),
        ({"seed": 1.5}, TypeError, "seed"),
        ({"timeout": -1}, ValueError, "timeout"),
        ({"collate_fn": 3}, TypeError, "callable"),
        ({"transform": 3}, TypeError, "callable"),
        ({"transform": {"imgae": SMALL}}, ValueError, "fields are 'image', 'label'"),
        ({"transform": {"label": SMALL}}, ValueError, "no image"),
        ({"transform": SMALL, "fields": "label"}, ValueError, "holds no images"),
        ({"transform": TRAIN, "fields": Image("image", "L")}, ValueError, "1 channel"),
        ({"transform": T.ToTensor("bfloat16"), "output": "numpy"}, ValueError, "bfloat16"),
        ({"transform": SMALL | v2.Resize(8)}, TypeError, "torchvision's Resize"),
        ({"transform": SMALL | torch.nn.Sequential(v2.Resize(8))}, TypeError, "'s Resize"),
        ({"timeout": None}, ValueError, "timeout"),
        ({"dataset": object()}, TypeError, "dataset must"),
    ],
)
def test_bad_arguments_are_refused_at_construction(folder, arguments, error, message):
    with pytest.raises(error, match=message):
        Loader(**{"dataset": ImageFolder(folder), **arguments})


def test_a_samplers_error_comes_in_its_place_and_costs_no_other_batch(folder):
    batches = iter(index_loader(folder, 2, sampler=[0, 1, 2, 3, 4, 99, 6, 7]))
    assert flat([next(batches), next(batches)]) == [0, 1, 2, 3]
    with pytest.raises(IndexError, match="99"):
        next(batches)
    assert flat(batches) == [6, 7]


def test_a_pipeline_inside_a_callable_keeps_its_axes_and_follows_the_seed(folder):
    def first(transform, **arguments):
        return next(
            iter(Loader(folder, 21, fields="image", transform=transform, seed=0, **arguments))
        )

    resize = T.Resize((8, 9))
    for nested in (
        T.Lambda(resize),
        lambda x: resize(x) + 0,
        lambda x: resize(resize(x)),
        lambda x: resize(x).transpose(1, 2, 0),
    ):
        assert_same(first(nested | T.ToTensor()), first(resize | T.ToTensor()))
    assert_same(first(resize | (lambda x: [x, x])), [first(resize)] * 2)

    state = torch.get_rng_state()
    views = [first(lambda x: (TRAIN(x), TRAIN(x)), num_workers=workers) for workers in (0, 4)]
    assert_same(*views)
    assert not torch.equal(*views[0])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("channels_last", [False, True])
def test_the_layout_survives_python(folder, channels_last):
    pipeline = SMALL | T.ToTensor(channels_last=channels_last)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    for loader in (
        Loader(folder, 4, transform=pipeline | torch.neg),
        Loader(folder, 4, transform=pipeline, sample_transform=lambda sample, rng: sample),
    ):
        assert next(iter(loader))[0].is_contiguous(memory_format=layout)


@pytest.mark.parametrize(
    ("dataset", "is_native"), [(Arrays(x=np.arange(6)), True), (range(6), False)]
)
def test_reading_a_loaders_attributes_builds_no_executor(dataset, is_native, monkeypatch):
    changed = Loader(dataset, 2, num_workers=3)
    unpickled = pickle.loads(pickle.dumps(changed))
    changed.num_workers = None
    monkeypatch.delattr("turboloader._loader.plan.choose_executor")
    assert (changed.num_workers, unpickled.num_workers) == (default_workers() * is_native, 3)
    for loader in (changed, unpickled):
        assert (loader.stats()["native"], len(loader)) == (is_native, 3)
