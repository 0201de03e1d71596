import os
from pathlib import Path

import numpy as np
import pytest


def pytest_configure():
    """Commands that the tests start use this checkout, and none of the user's settings."""
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
    for variable in [name for name in os.environ if name.startswith("STREAMCLF_")]:
        del os.environ[variable]


@pytest.fixture
def rng():
    return np.random.default_rng(7)
