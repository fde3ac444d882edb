"""Dependencies point one way. Names in one layer know nothing of each other."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent

PYTHON_LAYERS = """
    _core _urls _checks _stats _generators _nesting _patches
    _cpus _errors _shortage _tensors _cache_folder
    _seeds _fields _devices _collate _remote
    _files _levels _chunking _cuda
    _pillow _order
    transforms _frameworks
    _sources _arguments
    _parts
    _part_planning
    _assembly
    _supply
    _epochs _ledger _mixing_checks _preview
    _pass _samplers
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


def test_the_core():
    edges = []
    for path in (ROOT / "csrc").glob("*/**/*.*"):
        user, text = path.relative_to(ROOT / "csrc").parts[0], path.read_text()
        edges += [(user, used, path.name) for used in re.findall(r'#include "(\w+)/', text)]
        assert user == "bindings" or "pybind11" not in text, path
    assert upward(edges, levels(CPP_LAYERS)) == []
