"""Helpers that every area's tests share."""

import json
import os
import shutil

import pytest

from streamclf.config.sources import put, validate
from streamclf.engine import Engine
from streamclf.records.decode import from_json


def need(program, how_to_install):
    """The path of a program. Without it the test is skipped, or in CI fails."""
    if path := shutil.which(program):
        return path
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    give_up(f"needs {program}: {how_to_install}")


def configured(settings=None, **more):
    """A `Config` from dotted keys."""
    nested = {}
    for key, value in ((settings or {}) | more).items():
        put(nested, key, value)
    return validate(nested)


def engine_with(settings=None, **more):
    return Engine(configured({"model": "nb"} | (settings or {}) | more))


def batch_of(records, **columns):
    batch = from_json([r if isinstance(r, bytes) else json.dumps(r).encode() for r in records])
    for name, column in columns.items():
        setattr(batch, name, column)
    return batch


def predictions(outcomes):
    return [record for outcome in outcomes for record in outcome.records()]


def feed(engine, records, **columns):
    """Process records; returns their prediction records."""
    return predictions(engine.process(batch_of(records, **columns)))
