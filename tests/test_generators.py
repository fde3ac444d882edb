"""The global generators are left as the script had them."""

import ctypes

import numpy as np

from turboloader._util import generators


def test_numpys_twister_has_the_layout_that_we_compare():
    """NumPy does not document the layout, so this fails if a release changes it."""
    twister = np.random.MT19937(0)
    twister.random_raw(5)
    state = twister.state["state"]
    memory = ctypes.string_at(twister.ctypes.state_address, generators.TWISTER_BYTES)
    assert np.frombuffer(memory, np.uint32).tolist() == [*state["key"], state["pos"]]
