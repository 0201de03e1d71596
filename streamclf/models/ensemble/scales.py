"""Puts every numeric field on one scale, whatever its units, tails and outliers.

A number's *level* is read off a line through a few knots, which are quantiles of the field's
distinct values. A knot's own level is half by rank, which tames heavy tails, and half by value,
which keeps the geometry. Levels run from -HALF to HALF, and flatten out at twice that beyond.
"""

import math

import numpy as np

from streamclf.jit import Floats, Struct, inline, routine, struct_dtype

KNOTS = 17
HALF = 8191
SAMPLE = 512

SCALE = struct_dtype(
    knots=(np.float64, KNOTS),
    levels=(np.float64, KNOTS),  # in units of HALF
    count=np.int64,  # of the knots in use
    seen=np.int64,  # values learned
    due=np.int64,  # counts down to the next `refit`
)

_LONGEST_WAIT = 2048
_STRAY_HASTE = 16


@routine
def level(scale: Struct, value: float) -> int:
    knots, levels, last = scale.knots, scale.levels, min(scale.count, KNOTS) - 1
    if last < 1:
        return 0 if last < 0 or value == knots[0] else (HALF if value > knots[0] else -HALF)
    below = 0
    for k in range(1, KNOTS - 1):
        below += knots[k] <= value
    below = min(below, last - 1)
    along = (value - knots[below]) / (knots[below + 1] - knots[below])
    place = levels[below] + along * (levels[below + 1] - levels[below])
    if not abs(place) <= 1.0:
        place = math.copysign(2.0 - 1.0 / abs(place), place) if place == place else 0.0
    return int(place * HALF)


@inline
def falls_due(scale: Struct, code: int) -> bool:
    """Count a learned value, at level `code`, and say whether it is time for a `refit`."""
    scale.seen += 1
    stray = abs(code) > 1.6 * HALF or (scale.count == 1 and code != 0)
    scale.due -= _STRAY_HASTE if stray else 1
    return bool(scale.due <= 0)


@routine
def refit(scale: Struct, sample: Floats, size: int) -> bool:
    """Fit the knots to `sample[:size]`, which is reordered, and say whether they moved.

    Knots that still fit stay, because what the network has learned is tied to them.
    """
    scale.due = min(scale.seen // 2, _LONGEST_WAIT)
    size = _sort_distinct(sample, size)
    count = min(size, KNOTS)
    if size > KNOTS:
        for k in range(KNOTS):
            sample[k] = sample[(2 * k + 1) * size // (2 * KNOTS)]
    misfit = 0.0
    for k in range(count):
        misfit = max(misfit, abs(level(scale, sample[k]) / HALF - _knot_level(sample, count, k)))
    if scale.count and (count < 2 or misfit <= (0.35 if scale.seen > SAMPLE else 0.01)):
        return False
    scale.count = count
    for k in range(KNOTS):
        scale.knots[k] = sample[k] if k < count else math.inf
        scale.levels[k] = _knot_level(sample, count, k) if k < count else 0.0
    return True


@routine
def _knot_level(knots: Floats, count: int, k: int) -> float:
    if count < 2:
        return 0.0
    return float(k / (count - 1) + (knots[k] - knots[0]) / (knots[count - 1] - knots[0]) - 1.0)


@inline
def _sort_distinct(sample: Floats, size: int) -> int:
    """Shell sort, then drop the repeats; returns how many are left."""
    gap = 121
    while gap:
        for end in range(gap, size):
            value, at = sample[end], end
            while at >= gap and sample[at - gap] > value:
                sample[at] = sample[at - gap]
                at -= gap
            sample[at] = value
        gap //= 3
    kept = min(size, 1)
    for at in range(1, size):
        if sample[at] != sample[kept - 1]:
            sample[kept] = sample[at]
            kept += 1
    return kept
