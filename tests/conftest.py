import os
from pathlib import Path

import numpy as np
import pytest

from streamclf.cli.main import main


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
    """Runs the command line in this process, and returns its standard output and error."""

    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return capfd.readouterr()

    return run
