"""What each cut-off would have flagged and caught, and how far the probabilities can be believed.

The subject is the positive class or, with none, the rarer of two. Among more classes it is each
event's own prediction: a cut-off then says which answers to act on, and those that are right count
as caught.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamclf.jit import Floats
from streamclf.metrics import accumulators, scores
from streamclf.metrics.accumulators import Accumulators

_CUTOFFS = (0.01, 0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 0.99, 0.999)
_CURVE_POINTS = 200
"""The curve has a point for each such step of recall, and of the share flagged."""
_RELIABILITY_EDGES = np.array([0.01, *np.arange(1, 10) / 10, 0.99])


class _Histogram(NamedTuple):
    """Scored events, by falling probability. No bin is empty."""

    probability: Floats
    events: Floats
    hits: Floats

    @classmethod
    def of(cls, probability: Floats, counts: Floats) -> "_Histogram":
        """`counts` has the misses and the hits, by rising probability."""
        used = np.flatnonzero(counts.any(axis=0))[::-1]
        return cls(probability[used], counts[:, used].sum(axis=0), counts[1, used])


def decisions(
    counts: Accumulators, names: Sequence[str], positive: int, cutoff: float | None
) -> dict[str, Any] | None:
    """Give the table and the two curves, or None if nothing could have been caught yet.

    `cutoff` is the one that verdicts use.
    """
    subject, histogram = _subject(counts, positive)
    if not histogram.hits.any():
        return None
    in_use = cutoff if subject is not None and subject == positive else None
    probability, events, hits = histogram
    flagged, caught = np.append(0, events.cumsum()), np.append(0, hits.cumsum())
    listed = np.array(sorted({*_CUTOFFS, in_use or _CUTOFFS[0]}, reverse=True))
    reached = np.searchsorted(-probability, -listed, side="right")
    progress = sum(np.floor(part / part[-1] * _CURVE_POINTS) for part in (flagged, caught))
    ends = np.flatnonzero(np.diff(progress))
    return {
        "class": None if subject is None else names[subject],
        "events": float(flagged[-1]),
        "catchable": float(flagged[-1] if subject is None else caught[-1]),
        "cutoff": in_use,
        "cutoffs": _rows(listed, flagged[reached], caught[reached]),
        "curve": _rows(probability[ends], flagged[ends + 1], caught[ends + 1]),
        "reliability": _reliability(histogram),
    }


def _subject(counts: Accumulators, positive: int) -> tuple[int | None, _Histogram]:
    support, reference = counts.support, int(counts.status[0].reference)
    if reference < 0 or not scores.is_ranked(counts, positive):
        bins = accumulators.CONFIDENCE_BINS
        return None, _Histogram.of((np.arange(bins) + 0.5) / bins, counts.confidence)
    odds = accumulators.odds_of_bins()
    other = int(np.where(np.arange(len(support)) == reference, -1, support).argmax())
    if reference == positive or support[reference] <= support[other]:
        return reference, _Histogram.of(odds / (1 + odds), counts.odds)
    return other, _Histogram.of(1 / (1 + odds[::-1]), counts.odds[::-1, ::-1])


def _reliability(histogram: _Histogram) -> list[list[float]]:
    """For each band of probability, give its mean, the share that came true, and its events."""
    probability, events, hits = histogram
    band = np.searchsorted(_RELIABILITY_EDGES, probability)
    sums = np.array([np.bincount(band, part) for part in (probability * events, hits, events)])
    expected, observed, total = sums[:, sums[2] > 0]
    return _rows(expected / total, observed / total, total)


def _rows(*columns: Floats) -> list[list[float]]:
    rows: list[list[float]] = np.column_stack(columns).tolist()
    return rows
