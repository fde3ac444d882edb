"""Dependencies point one way. Names in one layer know nothing of each other."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

PYTHON_LAYERS = """
    _core
    _util
    _io
    _fields
    _sources transforms _sampling
    _batch
    _native _workers
    _gpu
    _loader
    __init__ integrations
    _cli
    __main__
"""

CPP_LAYERS = """
    base
    io kernels
    cache codecs transforms
    formats gpu http
    fields
    engine
    bindings
"""


def levels(layers):
    return {name: n for n, line in enumerate(layers.splitlines()) for name in line.split()}


def upward(edges, level):
    assert len(edges) > 100
    return [edge for edge in edges if edge[0] != edge[1] and level[edge[0]] <= level[edge[1]]]


def imports_of(path):
    """Those inside functions, and those for type checkers, count too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_package():
    level, edges = levels(PYTHON_LAYERS), []
    for path in (ROOT / "turboloader").rglob("*.py"):
        user = path.relative_to(ROOT / "turboloader").parts[0].removesuffix(".py")
        for top, name, *_ in (f"{each}.".split(".") for each in imports_of(path)):
            if top == "turboloader":
                edges.append((user, name if name in level else "__init__", path.name))
    assert upward(edges, level) == []


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "turboloader").rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        used = (name if name in paths else name.rpartition(".")[0] for name in imports_of(path))
        graph[module] = {name for name in used if name in paths} - {module, "turboloader"}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(paths)


@pytest.mark.parametrize("folder", ["_util", "_io", "_sources/arrays"])
def test_no_subfolder_is_in_a_circle_with_its_neighbours(folder):
    """A subfolder counts as one module here, so it may not import a module that imports it."""
    top, prefix = ROOT / "turboloader" / folder, f"turboloader.{folder.replace('/', '.')}."
    graph = collections.defaultdict(set)
    for path in top.rglob("*.py"):
        user = path.relative_to(top).parts[0].removesuffix(".py")
        inside = (name.removeprefix(prefix) for name in imports_of(path) if name.startswith(prefix))
        graph[user] |= {name.partition(".")[0] for name in inside} - {user}
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()  # It raises CycleError, which names the circle.


def test_the_core():
    edges = []
    for path in (ROOT / "csrc").glob("*/**/*.*"):
        user, text = path.relative_to(ROOT / "csrc").parts[0], path.read_text()
        edges += [(user, used, path.name) for used in re.findall(r'#include "(\w+)/', text)]
        assert user == "bindings" or "pybind11" not in text, path
    assert upward(edges, levels(CPP_LAYERS)) == []
