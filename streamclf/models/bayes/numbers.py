"""Numbers: one Gaussian for each column and class.

Variances are handled as shares of the column's variance over all classes, so that nothing depends
on units. *Sharpness* is the inverse of that share.
"""

from typing import Any

import numpy as np

from streamclf.kernels import Floats, inline, layout
from streamclf.lanes import bits, filled, load, minimum, store, where
from streamclf.models.bayes.scores import LARGE, LOG, SMALL, SQUARE, settle
from streamclf.models.moments import MOMENTS, absorb, admit

WIDTH = 4
"""Classes are scored so many at a time, and their slots padded to a multiple."""
COLUMN = layout(**MOMENTS, precision=np.float64)
COUNT, MEAN, SPREAD = range(3)
"""The middle axis of `cells[column, :, class]`."""

_BORROWED = 4.0
"""The sharpness of a class with no variance of its own: half the column's standard deviation."""


@inline
def score_number(
    column: Any, cells: Floats, entry: Any, sharpest: float, scores: Floats, classes: int
) -> None:
    """Multiply each class's density at a value into `scores`."""
    at, value = np.uint64(entry.column), entry.value
    variance, middle, half_precision = column.variance, column.mean, 0.5 * column.precision
    if variance == 0:
        return
    constant = min(2.0 * column.count, sharpest)
    for first in range(0, classes, WIDTH):
        count = load(cells, (at, COUNT, first), WIDTH)
        own = abs(count - 1.0) * variance / load(cells, (at, SPREAD, first), WIDTH)
        # A class that never had this field is taken to be like the column as a whole.
        gap = value - where(count > 0.0, load(cells, (at, MEAN, first), WIDTH), middle)
        borrowed = where(count > 0.0, filled(_BORROWED, WIDTH), 1.0)
        # A class that never varies rules out other values, the more surely the more has been seen.
        # Its peak stays low, or the class with the most such columns would win every event.
        height = where(own < sharpest, own, borrowed)
        narrowness = where(
            count > 1.25, where(own < np.inf, minimum(own, sharpest), constant), borrowed
        )
        penalty = gap * gap * half_precision * narrowness
        store(scores, (LOG, first), load(scores, (LOG, first), WIDTH) - penalty)
        square = load(scores, (SQUARE, first), WIDTH) * height
        store(scores, (SQUARE, first), square)
        if bits(square > LARGE) | bits(square < SMALL):
            for label in range(first, first + WIDTH):
                if not SMALL <= scores[SQUARE, label] <= LARGE:
                    settle(scores, label)


@inline
def learn_number(column: Any, cells: Floats, entry: Any, label: int, keep: float) -> None:
    """Add a value to its column and its class, whose past fades to the share `keep`."""
    known = cells[entry.column, COUNT, label] > 0
    if admit(column, entry.value - cells[entry.column, MEAN, label] if known else 0.0):
        absorb(column, entry.value)
        column.precision = 1.0 / max(column.variance, 1e-300)
        _add(cells, entry, label, keep)


@inline
def move_number(cells: Floats, entry: Any, previous: int, label: int, keep: float) -> None:
    """Take a value from one class and give it to another."""
    count = cells[entry.column, COUNT, previous] - 1.0
    mean = spread = 0.0
    if count > 0.25:
        gap = entry.value - cells[entry.column, MEAN, previous]
        before = cells[entry.column, SPREAD, previous]
        mean = cells[entry.column, MEAN, previous] - gap / count
        spread = before - gap * (entry.value - mean)
        if spread < -0.01 * before:  # The class does not hold it: it was wild, or has faded.
            return
        if spread < 1e-12 * before or count < 1.25:
            spread = 0.0
    cells[entry.column, COUNT, previous] = count if count > 0.25 else 0.0
    cells[entry.column, MEAN, previous] = mean
    cells[entry.column, SPREAD, previous] = spread
    _add(cells, entry, label, keep)


@inline
def _add(cells: Floats, entry: Any, label: int, keep: float) -> None:
    at, value = np.uint64(entry.column), entry.value
    count = cells[at, COUNT, label] * keep + 1.0
    gap = value - cells[at, MEAN, label]
    mean = cells[at, MEAN, label] + gap / count
    cells[at, SPREAD, label] = cells[at, SPREAD, label] * keep + gap * (value - mean)
    cells[at, MEAN, label] = mean
    cells[at, COUNT, label] = count
