"""Transforms that a released version pickled, as into a checkpoint, load and work as they did."""

import pickle

import numpy as np
import pytest
from released_transforms import FOLDER, pipelines, results


@pytest.mark.parametrize("name", pipelines())
def test_a_released_pickle_loads_and_gives_the_same_results(name):
    loaded = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    assert loaded == pipelines()[name]
    with np.load(FOLDER / f"{name}.npz") as saved:
        np.testing.assert_array_equal(results(name, loaded), saved["arr_0"])


def test_a_transform_that_has_run_pickles_without_its_compiled_form():
    transform = pipelines()["policies"]
    before = pickle.dumps(transform)
    results("policies", transform)
    assert pickle.dumps(transform) == before
