"""Runs Pillow code as a dataset's would run, with deferral and without."""

import io
import os
from unittest import mock

import numpy as np
import PIL.Image
import torch
from helpers import encode, picture

from turboloader import Loader


def jpeg(size=(200, 150), seed=0, mode="RGB", **options):
    """The default is large enough to get an index."""
    return encode(picture(size, seed, mode), "JPEG", **{"quality": 98, **options})


def opened(data):
    return PIL.Image.open(io.BytesIO(data))


class Calls:
    def __init__(self, function, count=1):
        self.function, self.count = function, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


def loader_of(dataset, *args, defer=True, **options):
    with mock.patch.dict(os.environ, TURBOLOADER_DEFER=str(int(defer))):
        return Loader(dataset, *args, **{"seed": 0, "collate_fn": list, **options})


def run(function, defer=True):
    """Returns what the function gives inside a loader, and the loader's stats."""
    loader = loader_of(Calls(lambda _: function()), defer=defer)
    [[result]] = loader
    return result, loader.stats()


def described(value):
    """Returns all that could be seen of a value, in a form that compares exactly."""
    if isinstance(value, PIL.Image.Image):
        return type(value), value.mode, value.size, value.info, value.readonly, value.tobytes()
    if isinstance(value, torch.Tensor):
        return type(value), value.stride(), described(value.numpy().copy())
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.flags.writeable, value.tobytes()
    if isinstance(value, tuple | list):
        return [described(each) for each in value]
    if isinstance(value, dict):
        return {name: described(each) for name, each in value.items()}
    return value


def outcome(function):
    try:
        return described(function())
    except Exception as error:
        return type(error), str(error)


def assert_unseen(function, is_deferred=True):
    """Checks that deferral changes no result and no error, and whether the core did any work."""
    (found, stats), (expected, plain) = (run(lambda: outcome(function), x) for x in (True, False))
    assert found == expected
    assert plain["deferred_samples"] == 0
    assert is_deferred is None or stats["deferred_samples"] == is_deferred
    return expected


def assert_recorded(function, data=None):
    """Checks that `function(image)` gives Pillow's result, without making any pixels."""
    data = data or jpeg()
    assert_unseen(lambda: function(opened(data)))
    _, stats = run(lambda: function(opened(data)).size)
    assert stats["deferred_samples"] == 0
