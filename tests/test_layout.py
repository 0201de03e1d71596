"""Data moves one way: the core imports no edge, and no edge imports another."""

import ast
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "streamclf"
EDGES = {"files", "kafka", "web", "estimators", "cli"}
# The package's own front door, and the command line, which joins the edges.
JOINERS = {"__init__.py", "__main__.py", "cli"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_only_the_command_line_joins_the_edges():
    crossings = [
        (str(path.relative_to(PACKAGE)), name)
        for path in PACKAGE.rglob("*.py")
        if (part := path.relative_to(PACKAGE).parts[0]) not in JOINERS
        for name in imports(path)
        if name.startswith("streamclf.") and name.split(".")[1] in EDGES - {part}
    ]
    assert crossings == []


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamclf", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "replay" in done.stdout
    assert not loaded & {"numpy", "numba", "pydantic", "river"}
