"""Data moves one way: the core imports no edge, and no edge imports another."""

import ast
import subprocess
import sys
from pathlib import Path

import streamclf
from streamclf.jit import cache

PACKAGE = Path(streamclf.__file__).parent
EDGES = {"files", "kafka", "web", "estimators", "cli"}
# The package's own front door, and the command line, which joins the edges.
JOINERS = {"__init__.py", "__main__.py", "cli"}


def parse(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_only_the_command_line_joins_the_edges():
    crossings = [
        (str(path.relative_to(PACKAGE)), name)
        for path in PACKAGE.rglob("*.py")
        if (part := path.relative_to(PACKAGE).parts[0]) not in JOINERS
        for name in imports(parse(path))
        if name.startswith("streamclf.") and name.split(".")[1] in EDGES - {part}
    ]
    assert crossings == []


def test_compiled_code_is_filed_under_every_module_that_its_file_imports():
    for path in PACKAGE.rglob("*.py"):
        top = ast.Module([n for n in parse(path).body if isinstance(n, ast.ImportFrom)], [])
        names = [name.split(".")[1:] for name in imports(top) if name.startswith("streamclf.")]
        modules = {
            PACKAGE.joinpath(*parts[:depth]).with_suffix(".py")
            for parts in names
            for depth in (len(parts), max(len(parts) - 1, 1))
            if parts[0] not in cache.UNREAD_BY_KERNELS
        }
        assert set(filter(Path.is_file, modules)) <= set(cache.imported_files(path)), path


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamclf", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "replay" in done.stdout
    assert not loaded & {"numpy", "numba", "pydantic", "river"}
