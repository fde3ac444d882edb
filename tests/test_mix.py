import pickle

import numpy as np
import pytest
from helpers import flat, index_loader, write, write_image
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset
from writers import assert_equal, batches

from turboloader import Array, Arrays, ImageFiles, Index, Loader, Mix, Raw, Windows
from turboloader import transforms as T


def sources(*sizes):
    """Each sample's value is its index in the mix."""
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return [Arrays(x=part, fields="x") for part in parts]


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(0, 9)), min_size=1, max_size=4),
    st.none() | st.integers(1, 90),
    st.booleans(),
)
def test_shares_are_exact_and_no_sample_gets_ahead(parts, length, shuffle):
    sizes, weights = map(np.array, zip(*parts, strict=True))
    assume(weights.any())
    mix, total = Mix(sources(*sizes), weights, length), length or sizes.sum()
    assert sum(mix.counts) == total
    assert (abs(mix.counts - total * weights / weights.sum()) < 1).all()

    loader, seen = Loader(mix, 7, shuffle, seed=1), np.zeros(sizes.sum(), int)
    assert len(loader) == -(-total // 7)
    for epoch in range(1, 5):
        seen += np.bincount(flat(loader), minlength=len(seen))
        for own, count in zip(np.split(seen, np.cumsum(sizes)[:-1]), mix.counts, strict=True):
            assert own.sum() == epoch * count
            assert np.ptp(own) <= 1


def test_the_largest_remainders_get_the_last_samples():
    assert Mix(sources(5, 5, 5), [0.14, 0.47, 0.39], 10).counts == [1, 5, 4]
    assert Mix(sources(5, 5, 5), [1, 1, 1], 10).counts == [4, 3, 3]


def test_as_a_dataset_it_is_its_sources_end_to_end():
    mix = pickle.loads(pickle.dumps(Mix(sources(3, 4), [1, 9], 50)))
    assert list(mix) == list(range(7))
    [(values, indices)] = batches(mix, 50, shuffle=True, fields=["x", Index()])
    assert_equal(values, indices)


def test_the_order_is_pinned():
    """Saved states rely on it."""
    loader = Loader(Mix(sources(4, 20), [1, 1], 12), 12, True, seed=7)
    assert [flat(loader), flat(loader)] == [
        [0, 13, 15, 14, 1, 18, 2, 7, 6, 2, 3, 1],
        [1, 0, 11, 3, 3, 23, 22, 19, 0, 2, 10, 20],
    ]


def test_sources_are_spread_through_a_shuffled_epoch():
    order = np.array(flat(Loader(Mix(sources(50, 5000), [1, 3], 8000), 500, True, seed=0)))
    assert (order < 50).reshape(8, -1).mean(1) == pytest.approx([0.25] * 8, abs=0.05)


def test_an_epoch_of_any_length_needs_no_table():
    loader = Loader(Mix(sources(3, 5), [1, 1], 10**14), 1000, True)
    assert len(loader) == 10**11
    assert set(next(iter(loader)).tolist()) == set(range(8))


@pytest.mark.parametrize(("before", "after"), [(1, 1), (2, 3), (3, 1)])
def test_a_state_resumes_on_any_world_size(before, after):
    def ranks(count):
        mix = Mix(sources(5, 100), [1, 2], 60)
        return [
            Loader(mix, 6 // count, True, seed=3, rank=n, world_size=count) for n in range(count)
        ]

    def steps(loaders):
        return [sorted(flat(step)) for step in zip(*loaders, strict=True)]

    whole = ranks(1)
    expected = [steps(whole) for _ in range(3)]
    first = ranks(before)
    assert steps(first) == expected[0]
    running = iter(first[0])
    next(running), next(running)
    for loader in (resumed := ranks(after)):
        loader.load_state_dict(first[0].state_dict())
    assert [steps(resumed), steps(resumed)] == [expected[1][2:], expected[2]]


@pytest.mark.parametrize("other", [([1, 2], 8), ([1, 1], 10)])
def test_a_state_does_not_fit_other_weights_or_another_length(other):
    state = index_loader(Mix(sources(4, 4), [1, 1], 8)).state_dict()
    with pytest.raises(ValueError, match="dataset"):
        index_loader(Mix(sources(4, 4), *other)).load_state_dict(state)


@pytest.mark.filterwarnings("ignore:replaced")
def test_a_replacement_comes_from_the_same_source(tmp_path):
    paths = [write_image(tmp_path / f"{n}.png", seed=n) for n in range(24)]
    write(paths[1], b"no image")
    parts = [ImageFiles(each, fields=["image", Index()]) for each in (paths[:3], paths[3:])]
    loader = Loader(Mix(parts, [1, 1], 60), 6, True, on_error="replace", transform=T.Resize((4, 4)))
    counts = np.bincount(flat(indices for _, indices in loader))
    assert (counts[1], counts[:3].sum(), counts.sum()) == (0, 30, 60)


def test_a_repeated_sample_is_augmented_anew(tmp_path):
    mix = Mix([ImageFiles([write_image(tmp_path / "a.png")], fields="image")], [1], 20)
    [images] = batches(mix, 20, transform=T.RandomCrop(8), seed=0)
    assert len({image.tobytes() for image in images}) > 15


def test_token_files_of_different_types_mix(tmp_path):
    parts = []
    for number, dtype in enumerate(["u2", "u4"]):
        np.arange(100 * number, 100 * number + 41, dtype=dtype).tofile(path := tmp_path / dtype)
        parts.append(Windows(Arrays(tokens=Raw(path, dtype)), 9, stride=8))
    [found] = batches(Mix(parts, [1, 2], 15, fields=Array("tokens", "i8")), 15)
    starts = [*range(0, 40, 8), *range(100, 140, 8), *range(100, 140, 8)]
    assert_equal(np.sort(found, 0), np.sort(starts)[:, None] + np.arange(9))
    with pytest.raises(ValueError, match=r"alike.*'tokens'"):
        Mix(parts, [1, 2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mix(sources(2, 2), [1, -1]), "from 0 on"),
        (lambda: Mix(sources(2, 2), [1, np.nan]), "from 0 on"),
        (lambda: Mix(sources(2, 2), [1]), "2 numbers"),
        (lambda: Mix(sources(2, 2), [0, 0]), "all 0"),
        (lambda: Mix([*sources(2), sources(2)[0].subset([])], [1, 1]), "source 1 is empty"),
        (lambda: Loader(Mix(sources(2), [1]), sampler=[0]), "sampler"),
        (lambda: Loader(Mix(sources(2), [1]), batch_sampler=[[0]]), "sampler"),
        (lambda: Mix(sources(2), [1]).subset([0]), "lose its weights"),
        (lambda: Loader(ConcatDataset([Mix(sources(2), [1])] * 2)), "lose its weights"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
