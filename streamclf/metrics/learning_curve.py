"""A learning curve is the course of a stream's scores, thinned to what a chart can show.

It is traced as events are scored, so it is the same however they were batched.
"""

from typing import Any

import numpy as np

from streamclf.jit import Struct, StructArray, inline, routine, struct_dtype

POINTS = 400
"""A curve keeps this many points at most."""

CURVE_POINT = struct_dtype(
    scored=np.int64,
    lifetime=np.float64,  # the accuracy over all those events
    recent=np.float64,  # these three are accuracies over the recent ones
    majority=np.float64,
    no_change=np.float64,
)


@inline
def is_due(curve: StructArray, points: int, scored: int) -> bool:
    """Tell whether the next point would lie as far on as the first `points` lie apart."""
    return bool(not points or scored * points >= curve[points - 1].scored * (points + 1))


@routine
def add_point(curve: StructArray, points: int, sums: Struct, recent: StructArray) -> int:
    """Add a point to `curve`, which if full drops every other one. Return how many it has."""
    if points == len(curve):
        points //= 2
        for kept in range(points):
            curve[kept] = curve[2 * kept + 1]
    weight = right = majority = no_change = 0.0
    for score in recent:
        weight += score.weight
        right += score.weight * (score.choice >= 0 and score.choice == score.label)
        majority += score.weight * score.majority
        no_change += score.weight * score.no_change
    point = curve[points]
    point.scored, point.lifetime = sums.scored, sums.right / sums.weight
    point.recent = right / weight
    point.majority, point.no_change = majority / weight, no_change / weight
    return points + 1


def curve_record(curve: StructArray, stretch: float, metrics: dict[str, Any]) -> list[Any]:
    """List the points as rows that end at a metrics record, with their counts times `stretch`."""
    scored, recent = metrics["scored"], metrics["recent"]
    rows = [(round(at * stretch), *scores) for at, *scores in curve.tolist()]
    baselines = recent["baselines"]["majority"], recent["baselines"]["no_change"]
    end = scored, metrics["accuracy"], recent["accuracy"], *baselines
    return [*(row for row in rows if row[0] < scored), end] if scored else []
