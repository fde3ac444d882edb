"""Dependencies point one way. Names in one layer know nothing of each other."""

import ast
import graphlib
import re
from pathlib import Path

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
    formats gpu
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


def test_the_core():
    edges = []
    for path in (ROOT / "csrc").glob("*/**/*.*"):
        user, text = path.relative_to(ROOT / "csrc").parts[0], path.read_text()
        edges += [(user, used, path.name) for used in re.findall(r'#include "(\w+)/', text)]
        assert user == "bindings" or "pybind11" not in text, path
    assert upward(edges, levels(CPP_LAYERS)) == []
