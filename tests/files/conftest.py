import pytest

from streamclf.files import source


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="a.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def block_bytes(monkeypatch):
    """Set how much is read at a time."""
    return lambda size: monkeypatch.setattr(source, "BLOCK_BYTES", size)
