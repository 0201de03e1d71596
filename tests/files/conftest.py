import pytest

from streamclf.files import source


@pytest.fixture
def block_bytes(monkeypatch):
    """Set how much is read at a time."""
    return lambda size: monkeypatch.setattr(source, "BLOCK_BYTES", size)
