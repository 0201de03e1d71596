"""Whether numba is compiling, which is the reason for a first start that seems to hang."""

import math
import time

from numba.core import event

_PAUSE_SECONDS = 2
"""A shorter pause between two functions does not count as the end."""


class _CompileListener(event.Listener):  # type: ignore[misc]
    """It hears of real compilations only, not of loads from the cache."""

    depth, ended = 0, -math.inf

    def on_start(self, started: event.Event) -> None:
        self.depth += 1

    def on_end(self, ended: event.Event) -> None:
        self.depth, self.ended = max(self.depth - 1, 0), time.monotonic()


_LISTENER = _CompileListener()
event.register("numba:compile", _LISTENER)


def is_compiling() -> bool:
    return _LISTENER.depth > 0 or time.monotonic() - _LISTENER.ended < _PAUSE_SECONDS
