"""The fixtures that several areas share."""

import os
from pathlib import Path

import numpy as np
import pytest

from streamclf.cli.main import main
from streamclf.runtime.local import StandaloneService
from tests.support import configured
from tests.web.helpers import Process, running

pytest.register_assert_rewrite("tests.upgrade.support")


def pytest_configure():
    """Commands that the tests start use this checkout, and none of the user's settings."""
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
    for variable in [name for name in os.environ if name.startswith("STREAMCLF_")]:
        del os.environ[variable]


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def command(capfd):
    """Run the command line in this process, and return its standard output and error."""

    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return capfd.readouterr()

    return run


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="a.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def standalone(tmp_path):
    """Make services that share one state directory unless told otherwise."""

    def make(settings=None, seed=None):
        defaults = {"model": "nb", "state.dir": tmp_path / "state"}
        return StandaloneService(configured(defaults | (settings or {})), seed)

    return make


@pytest.fixture
async def client(standalone):
    """Give an HTTP client of a service that runs in this process."""
    async with running(standalone()) as client:
        yield client


@pytest.fixture
def serve(tmp_path):
    """Start `streamclf serve` processes, which are killed when the test ends."""
    processes = []

    def start(*arguments):
        processes.append(Process(tmp_path, *arguments))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
