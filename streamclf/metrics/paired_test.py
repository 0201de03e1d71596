"""Whether two runs over one stream differ by more than noise.

Neighbouring events are not independent: errors come in bursts, after a drift or in one hard
stretch. So the unit of evidence is a long block of the stream, and the interval comes from leaving
out one block at a time from both runs (the block jackknife of Künsch 1989).
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import stdtrit

from streamclf.metrics import accumulators, scores
from streamclf.metrics.accumulators import SUMS, Accumulators

CONFIDENCE = 0.95
MEASURES = {"accuracy": 1, "macro_f1": 1, "log_loss": -1, "roc_auc": 1, "average_precision": 1}
"""The scores that are compared, each with the direction in which it is better."""

_MOST_BLOCKS = 24  # A stream ends with at least half as many. Longer blocks are more independent.
_FEWEST_BLOCKS = 5

Scores = dict[str, Any]


class BlockScores:
    """The counts of one run, at evenly spaced points of a stream of unknown length."""

    def __init__(self) -> None:
        self._marks: list[Accumulators] = []
        self._spacing = 1

    def mark(self, counts: Accumulators, records: int) -> int:
        """Note the counts after so many records, and say after how many the next mark is due."""
        self._marks.append(accumulators.copy(counts._replace(recent=counts.spare)))
        if len(self._marks) == _MOST_BLOCKS:
            self._marks, self._spacing = self._marks[1::2], 2 * self._spacing
        return records + self._spacing

    def leaving_out(
        self, total: Accumulators, names: tuple[str, ...], positive: int
    ) -> list[Scores]:
        """Give the scores without each block in turn. The last block takes in the stream's tail."""
        marks = [accumulators.create(1), *self._marks[:-1], total]
        marks = [accumulators.resized(mark, len(names)) for mark in marks]
        return [
            scores.lifetime(_without(total, *block), names, positive) for block in pairwise(marks)
        ]


def _without(total: Accumulators, start: Accumulators, end: Accumulators) -> Accumulators:
    sums = total.sums.copy()
    for name in SUMS.names or ():
        sums[name] -= end.sums[name] - start.sums[name]
    tables = {
        name: np.maximum(getattr(total, name) - getattr(end, name) + getattr(start, name), 0)
        for name in ("support", "confusion", "odds")
    }
    return total._replace(sums=sums, **tables)


def differences(whole: tuple[Scores, Scores], parts: list[tuple[Scores, Scores]]) -> Scores:
    """Give the second run's scores less the first's, from the `whole` and from `leaving_out`."""
    found = {}
    for measure, direction in MEASURES.items():
        first, second = (run[measure] for run in whole)
        if first is None or second is None:
            continue
        pairs = [(a[measure], b[measure]) for a, b in parts]
        defined = [b - a for a, b in pairs if a is not None and b is not None]
        interval = _interval(second - first, defined) if len(defined) == len(pairs) else None
        better = None
        if interval and interval[0] * interval[1] > 0:
            better = "other" if direction * (second - first) > 0 else "base"
        found[measure] = {
            "base": first,
            "other": second,
            "difference": second - first,
            "interval": interval,
            "better": better,
        }
    return found


def _interval(estimate: float, leaving_out: list[float]) -> list[float] | None:
    blocks = len(leaving_out)
    if blocks < _FEWEST_BLOCKS:
        return None
    error = math.sqrt((blocks - 1) * np.var(leaving_out))
    margin = float(stdtrit(blocks - 1, (1 + CONFIDENCE) / 2)) * error
    return [estimate - margin, estimate + margin]
