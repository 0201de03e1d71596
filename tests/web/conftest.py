import pytest

from streamclf.runtime.local import StandaloneService
from tests.support import configured
from tests.web.helpers import Process, running


@pytest.fixture
def standalone(tmp_path):
    """Makes services that share one state directory unless told otherwise."""

    def make(settings=None, seed=None):
        defaults = {"model": "nb", "state.dir": tmp_path / "state"}
        return StandaloneService(configured(defaults | (settings or {})), seed)

    return make


@pytest.fixture
async def client(standalone):
    async with running(standalone()) as client:
        yield client


@pytest.fixture
def serve(tmp_path):
    processes = []

    def start(*arguments):
        processes.append(Process(tmp_path, *arguments))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
