"""Numbers: one Gaussian for each column and class.

Variances are handled as shares of the column's variance over all classes, so that nothing depends
on units. *Sharpness* is the inverse of that share.
"""

from typing import Any

import numpy as np

from streamclf.kernels import Floats, Table, inline, layout, routine
from streamclf.lanes import Lanes, filled, load, minimum, store, where
from streamclf.models.bayes.scores import LARGE, LOG, SMALL, SQUARE, settle
from streamclf.models.moments import MOMENTS, absorb, admit, restart_if_misled

WIDTH = 4
"""Classes are scored so many at a time, and their slots padded to a multiple."""
COLUMN = layout(**MOMENTS, half_precision=np.float64)
COUNT, MEAN, SPREAD = range(3)
"""The middle axis of `cells[column, :, class]`."""

_STRETCH = 16  # So many factors cannot take a product from within its bounds to overflow.
_ONE = 1.25  # A count below this, faded or not, is a single value.
_BORROWED = 4.0
"""The sharpness of a class with no variance of its own: half the column's standard deviation."""


@inline
def score_numbers(
    columns: Table, cells: Floats, values: Table, sharpest: float, scores: Floats, classes: int
) -> None:
    """Multiply each class's density at each number into `scores`."""
    for begin in range(0, len(values), _STRETCH):
        for first in range(0, classes, WIDTH):
            log, square = load(scores, (LOG, first), WIDTH), load(scores, (SQUARE, first), WIDTH)
            for at in range(begin, min(begin + _STRETCH, len(values))):
                entry = values[np.uint64(at)]
                column = columns[np.uint64(entry.column)]
                if column.variance > 0:  # A column of categories has none.
                    height, penalty = _density(column, cells, entry, first, sharpest)
                    log, square = log - penalty, square * height
            store(scores, (LOG, first), log)
            store(scores, (SQUARE, first), square)
        for label in range(classes):
            if not SMALL < scores[SQUARE, label] < LARGE:
                settle(scores, label)


@inline
def _density(
    column: Any, cells: Floats, entry: Any, first: int, sharpest: float
) -> tuple[Lanes, Lanes]:
    """The density of each class from `first` on, as `sqrt(height) * exp(-penalty)`."""
    at = np.uint64(entry.column)
    count = load(cells, (at, COUNT, first), WIDTH)
    own = abs(count - 1.0) * column.variance / load(cells, (at, SPREAD, first), WIDTH)
    # A class that never had this field is taken to be like the column as a whole.
    gap = entry.value - where(count > 0.0, load(cells, (at, MEAN, first), WIDTH), column.mean)
    borrowed = where(count > 0.0, filled(_BORROWED, WIDTH), 1.0)
    # A class that never varies rules out other values, the more surely the more has been seen.
    # Its peak stays low, or the class with the most such columns would win every event.
    narrow = minimum(where(own < np.inf, own, 2.0 * column.count), sharpest)
    penalty = gap * gap * column.half_precision * where(count > _ONE, narrow, borrowed)
    return where(own < sharpest, own, borrowed), penalty


@routine
def learn_numbers(columns: Table, cells: Floats, values: Table, label: int, keep: float) -> None:
    """Add each number to its column and to the class, whose past fades to the share `keep`."""
    slot = np.uint64(label)
    for index in range(len(values)):
        entry = values[index]
        at, value = np.uint64(entry.column), entry.value
        column = columns[at]
        if entry.categorical:
            continue
        if restart_if_misled(column, value):
            for other in range(cells.shape[2]):
                cells[at, COUNT, other] = cells[at, MEAN, other] = cells[at, SPREAD, other] = 0.0
        if admit(column, value - cells[at, MEAN, slot] if cells[at, COUNT, slot] > 0 else 0.0):
            absorb(column, value)
            column.half_precision = 0.5 / max(column.variance, 1e-300)
            _add(cells, at, value, slot, keep)


@routine
def move_numbers(cells: Floats, values: Table, previous: int, label: int, keep: float) -> None:
    """Take each number from one class and give it to another."""
    for index in range(len(values)):
        entry = values[index]
        if not entry.categorical and _remove(cells[entry.column], entry.value, previous):
            _add(cells, np.uint64(entry.column), entry.value, np.uint64(label), keep)


@inline
def _add(cells: Floats, at: np.uint64, value: float, label: np.uint64, keep: float) -> None:
    count = cells[at, COUNT, label] * keep + 1.0
    gap = value - cells[at, MEAN, label]
    mean = cells[at, MEAN, label] + gap / count
    cells[at, SPREAD, label] = cells[at, SPREAD, label] * keep + gap * (value - mean)
    cells[at, MEAN, label] = mean
    cells[at, COUNT, label] = count


@inline
def _remove(cell: Floats, value: float, label: int) -> bool:
    """Undo a Welford step, unless the class cannot hold the value: it was wild, or has faded."""
    count = cell[COUNT, label] - 1.0
    mean = spread = 0.0
    if cell[COUNT, label] > _ONE:
        gap = value - cell[MEAN, label]
        mean = cell[MEAN, label] - gap / count
        spread = cell[SPREAD, label] - gap * (value - mean)
        if spread < -0.01 * cell[SPREAD, label]:
            return False
        if spread < 1e-12 * cell[SPREAD, label] or count < _ONE:  # Only rounding is left.
            spread = 0.0
    cell[COUNT, label] = count if cell[COUNT, label] > _ONE else 0.0
    cell[MEAN, label], cell[SPREAD, label] = mean, spread
    return True
