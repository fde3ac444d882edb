"""The states that releases have saved resume with the same samples and the same draws."""

import json
from pathlib import Path

import pytest
from released_states import LOADERS, two_epochs, write_data

SAVED = [
    pytest.param(name, state, values, id=f"{path.stem} {name} {state['finished']}")
    for path in sorted((Path(__file__).parent / "released_states").glob("*.json"))
    for name, state, values in json.loads(path.read_text())
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    write_data(folder := tmp_path_factory.mktemp("released"))
    return folder


def test_every_loader_has_a_saved_state():
    assert {each.values[0] for each in SAVED} == set(LOADERS)


@pytest.mark.filterwarnings("ignore:each compressed chunk")
@pytest.mark.parametrize(("name", "state", "values"), SAVED)
def test_a_released_state_resumes_as_it_did(root, name, state, values):
    assert two_epochs(LOADERS[name], root, state) == values
