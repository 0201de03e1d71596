"""Numbers: one Gaussian for each column and class, taken a quad of columns at a time.

Variances are handled as shares of the column's variance over all classes, so that nothing depends
on units. *Sharpness* is the inverse of that share.
"""

import math

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, routine, struct_dtype
from streamclf.jit.simd import Lanes, bits, filled, maximum, minimum, product, root, total, where
from streamclf.models.bayes.scores import LARGE, LOG, SMALL, SQUARE, settle
from streamclf.models.moments import FOUR, MOMENTS, absorb, admit, get, put, restart_misled

COLUMNS = struct_dtype(**MOMENTS, half_precision=FOUR)
CELL = struct_dtype(count=FOUR, mean=FOUR, spread=FOUR)
"""One class's moments."""

_STRETCH = 16  # A product of so many sharpnesses cannot overflow.
_ONE = 1.25  # A count below this, faded or not, is a single value.
_BORROWED = 4.0
"""The sharpness of a class with no variance of its own: half the column's standard deviation."""


@inline
def score_numbers(
    columns: StructArray,
    cells: StructArray,
    quads: StructArray,
    sharpest: float,
    scores: Floats,
    classes: int,
) -> None:
    """Multiply each class's density at each number into `scores`."""
    for begin in range(0, len(quads), _STRETCH):
        for label in range(classes):
            heights, penalties = filled(1.0, 4), filled(0.0, 4)
            for index in range(begin, min(begin + _STRETCH, len(quads))):
                quad = quads[np.uint64(index)]
                cell = cells[label, quad.at]
                height, penalty = _density(columns[quad.at], cell, get(quad.values), sharpest)
                heights, penalties = heights * height, penalties + penalty
            scores[LOG, label] -= total(penalties)
            if bits(heights > 1e50) | bits(heights < 1e-50):
                scores[LOG, label] += 2 * math.log(product(root(root(heights))))
            else:
                scores[SQUARE, label] *= product(heights)
            if not SMALL < scores[SQUARE, label] < LARGE:
                settle(scores, label)


@inline
def _density(columns: Struct, cell: Struct, values: Lanes, sharpest: float) -> tuple[Lanes, Lanes]:
    """As `sqrt(height) * exp(-penalty)`; 1 where there is no value or the column never varied."""
    count = get(cell.count)
    own = abs(count - 1.0) * get(columns.variance) / get(cell.spread)
    usual = where(values == values, own, 0.0)
    if bits(where(usual < sharpest, usual, 0.0) > 0.0) == 0b1111:
        gaps = values - get(cell.mean)
        return own, gaps * gaps * get(columns.half_precision) * own
    # A class that never had this field is taken to be like the column as a whole.
    gaps = values - where(count > 0.0, get(cell.mean), get(columns.mean))
    borrowed = where(count > 0.0, filled(_BORROWED, 4), 1.0)
    # A class that never varies rules out other values, the more surely the more has been seen.
    # Its peak stays low, or the class with the most such columns would win every event.
    narrow = minimum(where(own < np.inf, own, 2.0 * get(columns.count)), sharpest)
    half_precision = where(values == values, get(columns.half_precision), 0.0)
    penalty = gaps * gaps * half_precision * where(count > _ONE, narrow, borrowed)
    height = where(own < sharpest, own, borrowed)
    return where(half_precision > 0.0, height, 1.0), maximum(penalty, 0.0)


@routine
def learn_numbers(
    table: StructArray, cells: StructArray, quads: StructArray, label: int, keep: float
) -> None:
    """Add each number to its column and to the class, whose past fades to the share `keep`."""
    for index in range(len(quads)):
        quad = quads[index]
        columns, cell, values = table[quad.at], cells[label, quad.at], get(quad.values)
        emptied = restart_misled(columns, quad)
        for lane in range(4 if emptied else 0):
            for other in range(len(cells) if emptied >> lane & 1 else 0):
                stale = cells[other, quad.at]
                stale.count[lane] = stale.mean[lane] = stale.spread[lane] = 0.0
        values = admit(columns, values, where(get(cell.count) > 0.0, values - get(cell.mean), 0.0))
        absorb(columns, values)
        variance = get(columns.variance)
        put(columns.half_precision, values, where(variance > 0.0, 0.5 / variance, 0.0))
        _add(cell, values, keep)


@routine
def move_numbers(
    cells: StructArray, quads: StructArray, previous: int, label: int, keep: float
) -> None:
    """Take each number from one class and give it to another."""
    for index in range(len(quads)):
        quad = quads[index]
        _add(cells[label, quad.at], _remove(cells[previous, quad.at], get(quad.values)), keep)


@inline
def _add(cell: Struct, values: Lanes, keep: float) -> None:
    count, gaps = get(cell.count) * keep + 1.0, values - get(cell.mean)
    mean = get(cell.mean) + gaps / count
    put(cell.spread, values, get(cell.spread) * keep + gaps * (values - mean))
    put(cell.mean, values, mean)
    put(cell.count, values, count)


@inline
def _remove(cell: Struct, values: Lanes) -> Lanes:
    """Undo a Welford step. Returns the values that the class held: not wild ones, nor faded."""
    several = get(cell.count) > _ONE
    count, gaps, before = get(cell.count) - 1.0, values - get(cell.mean), get(cell.spread)
    mean = get(cell.mean) - gaps / count
    spread = where(several, before - gaps * (values - mean), 0.0)
    values = where(spread < -0.01 * before, np.nan, values)
    rounding = where(count > _ONE, 1e-12 * before, np.inf)
    put(cell.spread, values, where(spread > rounding, spread, 0.0))
    put(cell.mean, values, where(several, mean, 0.0))
    put(cell.count, values, where(several, count, 0.0))
    return values
