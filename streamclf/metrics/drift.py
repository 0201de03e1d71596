"""Finds where the error rate rose, by ADWIN (Bifet and Gavaldà 2007), with River's defaults.

The window of errors is an exponential histogram: a bucket of level `i` counts the errors among 2^i
answers. Since an error is 0 or 1, those counts also give the variance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamclf.jit import Bytes, Ints, inline, int64, kernel
from streamclf.persist.state import State

_DELTA = 0.002  # the chance of a false alarm that a test allows
_TEST_EVERY = 32  # answers
_BUCKETS = 5  # a level; with one more, its two oldest merge into one of the next level
_LEAST_PART = 5  # the fewest answers on either side of a cut
_LEVELS = 60
_KEPT_DRIFTS = 1000


class _Window(NamedTuple):
    errors: Ints  # [level, bucket], oldest first
    buckets: Ints  # [level]: how many are in use


class DriftDetector:
    """Counts the rises of the error rate. After any change, rise or fall, it starts afresh."""

    def __init__(self) -> None:
        self.count = 0
        self.at: list[int] = []
        """How many events had been scored at each of the latest rises."""
        self._window = _Window(
            np.zeros((_LEVELS, _BUCKETS + 1), np.int64), np.zeros(_LEVELS, np.int64)
        )

    def update(self, errors: Bytes, scored: int) -> None:
        """Take the errors of the latest of `scored` events."""
        while len(errors):
            taken, rose = _update(self._window, errors)
            errors = errors[taken:]
            if rose:
                self.count, self.at = self.count + 1, [*self.at, scored - len(errors)]
                del self.at[:-_KEPT_DRIFTS]

    def report(self) -> dict[str, Any]:
        return {"count": self.count, "at": list(self.at)}

    def state(self) -> State:
        arrays = {"errors": self._window.errors, "buckets": self._window.buckets}
        return State(parameters={"buckets": _BUCKETS}, facts=self.report(), arrays=arrays)

    def restore(self, saved: State) -> None:
        """Take over the rises so far, and the window unless it has another shape."""
        saved.require("drift detector", 1)
        self.count, self.at = saved.facts["count"], list(saved.facts["at"])
        if saved.parameters["buckets"] != _BUCKETS:
            return
        levels = len(saved.arrays["buckets"])
        saved.load_into("errors", self._window.errors[:levels])
        saved.load_into("buckets", self._window.buckets[:levels])
        if not ((self._window.buckets >= 0) & (self._window.buckets <= _BUCKETS)).all():
            raise ValueError("the drift detector's buckets are out of range")


@inline
def _drop_oldest(window: _Window, level: int, count: int) -> None:
    window.buckets[level] -= count
    for bucket in range(window.buckets[level]):
        window.errors[level, bucket] = window.errors[level, bucket + count]


@inline
def _insert(window: _Window, errors: int) -> None:
    for level in range(_LEVELS):
        window.errors[level, window.buckets[level]] = errors
        window.buckets[level] += 1
        if window.buckets[level] <= _BUCKETS:
            return
        errors = window.errors[level, 0] + window.errors[level, 1]
        _drop_oldest(window, level, 2)


@inline
def _measure(window: _Window) -> tuple[int, int, int]:
    """Count the window's answers, its errors and its levels."""
    width = total = levels = 0
    while levels < _LEVELS and window.buckets[levels]:
        width += window.buckets[levels] << levels
        for bucket in range(window.buckets[levels]):
            total += window.errors[levels, bucket]
        levels += 1
    return width, total, levels


@inline
def _has_cut(window: _Window, width: int, total: int, levels: int) -> bool:
    """Say whether some older part of the window has another error rate than the rest."""
    variance = total / width * (1.0 - total / width)
    confidence = math.log(2.0 * math.log(width) / _DELTA)
    older = older_errors = 0
    for level in range(levels - 1, -1, -1):
        for bucket in range(window.buckets[level]):
            older, older_errors = older + (1 << level), older_errors + window.errors[level, bucket]
            newer = width - older
            if min(older, newer) < _LEAST_PART:
                continue
            harmonic = 1.0 / (older - _LEAST_PART + 1) + 1.0 / (newer - _LEAST_PART + 1)
            spread = harmonic * confidence
            gap = abs(older_errors / older - (total - older_errors) / newer)
            if gap > math.sqrt(2.0 * variance * spread) + 2.0 / 3.0 * spread:
                return True
    return False


@kernel
def _update(window: _Window, errors: Bytes) -> tuple[int, bool]:
    """Take errors up to the first change. Return how many that was, and whether the rate rose."""
    width = _measure(window)[0]
    for index in range(len(errors)):
        _insert(window, int64(errors[index]))
        width += 1
        if width % _TEST_EVERY:
            continue
        _, total, levels = _measure(window)
        rate, kept = total / width, width
        while _has_cut(window, kept, total, levels):
            _drop_oldest(window, levels - 1, 1)
            kept, total, levels = _measure(window)
        if kept < width:
            for level in range(levels):
                window.buckets[level] = 0
            return index + 1, total / kept > rate
    return len(errors), False
