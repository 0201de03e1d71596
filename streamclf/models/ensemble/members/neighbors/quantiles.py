"""A quantile transform, which puts every numeric field on one scale whatever its units and tails.

A number's *quantile code* is read off a line through a few knots, which are quantiles of the
field's distinct values. A knot's own code is half by rank, which tames heavy tails, and half by
value, which keeps the geometry. Beyond the outer knots, codes flatten out at twice `CODE_RANGE`.
"""

import math

import numpy as np

from streamclf.jit import Floats, Struct, inline, routine, struct_dtype
from streamclf.models.ensemble.members.encoded_values import CODE_RANGE

KNOTS = 17
SAMPLE_SIZE = 512
"""How many remembered values the knots are fitted to."""

QUANTILE_TRANSFORM = struct_dtype(
    knots=(np.float64, KNOTS),  # rising, and infinite where not in use
    heights=(np.float64, KNOTS),  # each knot's code, in units of CODE_RANGE
    count=np.int64,  # of the knots in use
    seen=np.int64,  # how many values were learned
    due=np.int64,  # counts down to the next `refit`
)

_LONGEST_WAIT = 2048  # The most values between two fits.
_OUTLIER = 1.6  # In units of CODE_RANGE. Values beyond it suggest that the field has moved,
_OUTLIER_HASTE = 16  # so each counts as this many towards the next fit.
# Knots move only if they are further off than this, in units of CODE_RANGE.
_EARLY_TOLERANCE, _TOLERANCE = 0.01, 0.35


@routine
def quantile_code(transform: Struct, value: float) -> int:
    knots, heights, last = transform.knots, transform.heights, min(transform.count, KNOTS) - 1
    if last < 1:
        if last < 0 or value == knots[0]:
            return 0
        return CODE_RANGE if value > knots[0] else -CODE_RANGE
    below = 0
    for k in range(1, KNOTS - 1):
        below += knots[k] <= value
    below = min(below, last - 1)
    along = (value - knots[below]) / (knots[below + 1] - knots[below])
    height = heights[below] + along * (heights[below + 1] - heights[below])
    if not abs(height) <= 1.0:
        height = math.copysign(2.0 - 1.0 / abs(height), height) if height == height else 0.0
    return int(height * CODE_RANGE)


@inline
def count_towards_refit(transform: Struct, code: int) -> bool:
    """Count a learned value, and say whether it is time for a `refit`."""
    transform.seen += 1
    outlier = abs(code) > _OUTLIER * CODE_RANGE or (transform.count == 1 and code != 0)
    transform.due -= _OUTLIER_HASTE if outlier else 1
    return bool(transform.due <= 0)


@routine
def refit(transform: Struct, sample: Floats, size: int) -> bool:
    """Fit the knots to `sample[:size]`, which is reordered, and say whether they moved.

    Knots that still fit stay, because what other members have learned is tied to them.
    """
    transform.due = min(transform.seen // 2, _LONGEST_WAIT)
    size = _sort_distinct(sample, size)
    count = min(size, KNOTS)
    if size > KNOTS:
        for k in range(KNOTS):
            sample[k] = sample[(2 * k + 1) * size // (2 * KNOTS)]
    misfit = 0.0
    for k in range(count):
        height = quantile_code(transform, sample[k]) / CODE_RANGE
        misfit = max(misfit, abs(height - _knot_height(sample, count, k)))
    tolerance = _TOLERANCE if transform.seen > SAMPLE_SIZE else _EARLY_TOLERANCE
    if transform.count and (count < 2 or misfit <= tolerance):
        return False
    transform.count = count
    for k in range(KNOTS):
        transform.knots[k] = sample[k] if k < count else math.inf
        transform.heights[k] = _knot_height(sample, count, k) if k < count else 0.0
    return True


@routine
def _knot_height(knots: Floats, count: int, k: int) -> float:
    if count < 2:
        return 0.0
    return float(k / (count - 1) + (knots[k] - knots[0]) / (knots[count - 1] - knots[0]) - 1.0)


@inline
def _sort_distinct(sample: Floats, size: int) -> int:
    """Shell-sort the sample, drop its repeats, and return how many values are left."""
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
