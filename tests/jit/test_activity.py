"""The sign that numba is compiling."""

import time

from streamclf.jit import activity, kernel


def test_it_shows_a_compilation_and_then_clears(monkeypatch):
    later = time.monotonic() + 3600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    monkeypatch.setattr(activity._LISTENER, "ended", 0.0)
    assert not activity.is_compiling()
    assert kernel(eval("lambda x: x + 1"))(1) == 2  # With no source file, it is never cached.
    assert activity.is_compiling()
    later += 10
    assert not activity.is_compiling()
