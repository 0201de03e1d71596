"""The shape of the package: who may import whom, and that one name means one thing."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import streamclf
from streamclf.jit import cache

PACKAGE = Path(streamclf.__file__).parent
LAYERS = [
    {"background", "errors", "limits"},
    {"jit"},
    {"persist"},
    {"records"},
    {"mail"},
    {"config"},
    {"features"},
    {"models"},
    {"metrics"},
    {"results"},
    {"join"},
    {"engine"},
    {"tuning"},
    {"runtime"},
    {"files", "kafka", "web", "spamd", "estimators"},
    {"cli"},
    {"__init__", "__main__"},
]
"""A package imports only from itself and from lower layers."""


def name_of(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


TREES = {name_of(path): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def imported(tree):
    """Every dotted name that a module imports, at its top, in a function or for type checks."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_modules(tree):
    for name in imported(tree):
        if name.startswith("streamclf."):
            name = name.removeprefix("streamclf.")
            yield name if name in TREES else name.rpartition(".")[0]


def layer(module):
    return next(index for index, parts in enumerate(LAYERS) if module.split(".")[0] in parts)


def test_imports_only_go_down_the_layers():
    upwards = [
        (module, other)
        for module, tree in TREES.items()
        for other in own_modules(tree)
        if other.split(".")[0] != module.split(".")[0] and layer(other) >= layer(module)
    ]
    assert upwards == []


def test_there_is_no_import_circle():
    graph = {module: set(own_modules(tree)) - {module} for module, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(TREES)


@pytest.mark.parametrize(
    ("library", "home"), [("numba", "jit"), ("llvmlite", "jit"), ("aiokafka", "kafka.client")]
)
def test_a_library_that_is_used_below_its_interface_stays_in_one_package(library, home):
    users = {
        module
        for module, tree in TREES.items()
        if any(name.split(".")[0] == library for name in imported(tree))
    }
    assert users
    assert [module for module in users if not f"{module}.".startswith(f"{home}.")] == []


def test_the_migration_imports_no_component():
    for module, tree in TREES.items():
        if module.startswith("persist.format1"):
            assert {other.split(".")[0] for other in own_modules(tree)} <= {"persist", "errors"}


def test_no_two_classes_or_structs_share_a_name():
    places = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                places[node.name].append(module)
            elif isinstance(node, ast.Assign) and "struct_dtype(" in ast.unparse(node.value):
                places[ast.unparse(node.targets[0])].append(module)
    shared = {name: at for name, at in places.items() if len(at) > 1 and name[0] != "_"}
    assert shared == {}


def test_compiled_code_is_filed_under_every_module_that_its_file_imports():
    for path in PACKAGE.rglob("*.py"):
        top = [node for node in TREES[name_of(path)].body if isinstance(node, ast.ImportFrom)]
        needed = set(own_modules(ast.Module(top, [])))
        filed = {name_of(Path(file)) for file in cache.imported_files(str(path))}
        assert {name for name in needed if not name.startswith(cache.UNREAD_BY_KERNELS)} <= filed


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamclf", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "replay" in done.stdout
    assert not loaded & {"numpy", "numba", "pydantic", "river"}
