"""A saved model outlives a change to the code.

Each test changes a line in a copy of the package, and has that copy open a file and save it again.
What it saved must then be the same model, so the values went right in both directions.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamclf
from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.persist.snapshot import Snapshot
from tests.support import feed
from tests.upgrade.support import FORMAT_1, read_json

MODELS = FORMAT_1 / "models"
REOPEN = """
import sys
from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.persist import snapshot

assert snapshot.__file__.startswith(sys.argv[1])
for path in sys.argv[2:]:
    engine = Engine.restore(snapshot.Snapshot.load(path), Config(), adopt=True)
    snapshot.FORMAT, format_ = 2, snapshot.FORMAT
    engine.snapshot().save(path)
    snapshot.FORMAT = format_
"""
CHANGES = {
    "a new field of an event": (
        "features/events.py",
        r"(EVENT = struct_dtype\(\n)",
        r"\1    importance=np.float64,\n",
    ),
    "two fields of an event swapped": (
        "features/events.py",
        r"(    key=np.uint64,  # the hash of the id.*\n)(    fingerprint=.*\n)",
        r"\2\1",
    ),
    "two states of the join swapped": (
        "join/states.py",
        r"(?s)WAITING = 1(.*)HELD = 2",
        r"WAITING = 2\1HELD = 1",
    ),
    "twice the fields": ("limits.py", r"\nFIELDS = 4096", r"\nFIELDS = 8192"),
    "another default k": ("config/models.py", r"k: int = Field\(5", "k: int = Field(9"),
    "the next format": ("persist/versions.py", r"\nFORMAT = 2", r"\nFORMAT = 3"),
}


def opened(path):
    return Engine.restore(Snapshot.load(path), Config(), adopt=True)


def behaviour(path, name):
    """The answers to probes and to late labels, and the scores that follow."""
    engine, expected = opened(path), read_json(MODELS / f"{name}.json")
    answers = feed(engine, expected["feedback"]["records"] + expected["probes"])
    return answers, engine.metrics(), engine.config.model_dump()


@pytest.mark.parametrize("change", CHANGES)
def test_a_model_opens_with_the_right_values_after(change, tmp_path):
    file, pattern, replacement = CHANGES[change]
    package = shutil.copytree(Path(streamclf.__file__).parent, tmp_path / "streamclf")
    source, changes = re.subn(pattern, replacement, (package / file).read_text("utf-8"))
    assert changes == 1
    (package / file).write_text(source, "utf-8")

    copies = {}
    for name in ("auto-held-reports", "knn-defaults", "nb-table"):
        copies[shutil.copy(MODELS / f"{name}.model", tmp_path / f"{name}.1")] = name
        opened(MODELS / f"{name}.model").snapshot().save(tmp_path / f"{name}.2")
        copies[tmp_path / f"{name}.2"] = name
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", REOPEN, tmp_path, *copies]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    for path, name in copies.items():
        assert behaviour(path, name) == behaviour(MODELS / f"{name}.model", name)
