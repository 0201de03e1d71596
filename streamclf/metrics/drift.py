"""When the error rate rose, by River's ADWIN."""

from collections.abc import Iterable
from typing import Any

from streamclf.jit import Bytes

_KEPT_ERRORS = 1 << 16
_KEPT_MARKS = 100


def _detector() -> Any:
    # This is what `river.drift.ADWIN()` wraps. Importing that takes a second, for SciPy.
    from river._river_rust.drift import AdaptiveWindowing

    return AdaptiveWindowing(
        delta=0.002, clock=32, max_buckets=5, min_window_length=5, grace_period=10
    )


class Drift:
    """A detector is saved as the errors that it has seen since it last fired, or their tail."""

    def __init__(self, count: int = 0, at: Iterable[int] = (), errors: bytes = b"") -> None:
        self.count, self.at = count, list(at)
        self.errors = bytearray(errors)
        self._adwin = _detector()
        for error in errors:
            self._adwin.update(error)

    def update(self, errors: Bytes, scored: int) -> None:
        """Take the errors of the latest of `scored` events."""
        rest = errors.tobytes()
        while rest:
            unread = iter(rest)
            fired = any(map(self._adwin.update, unread))
            seen = len(rest) - unread.__length_hint__()  # type: ignore[attr-defined]
            self.errors += rest[:seen]
            rest = rest[seen:]
            del self.errors[:-_KEPT_ERRORS]
            if fired:
                self._restart(scored - len(rest))

    def _restart(self, scored: int) -> None:
        rate = self._adwin.get_total() / self._adwin.get_width()
        if rate > self.errors.count(1) / len(self.errors):
            self.count, self.at = self.count + 1, [*self.at, scored][-_KEPT_MARKS:]
        self.errors, self._adwin = bytearray(), _detector()
