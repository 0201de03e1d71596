"""Lays a sample out as a matrix of the trees' inputs.

A tree can only approach `a - b` by a staircase. So where two numbers move together on one scale, as
a balance before and after does, their difference is an input too.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints
from streamclf.models.ensemble.members.trees.category_statistics import category_statistics
from streamclf.models.ensemble.members.trees.forest import (
    ABSENT_INPUT,
    DIFFERENCES,
    INPUTS_PER_COLUMN,
    first_input,
)
from streamclf.models.ensemble.members.trees.training_sample import TrainingSample

_MOST_CELLS = 1 << 22  # Past this, the columns that the fewest examples have are left out,
_MOST_INPUTS = 1024  # and past this.
_FEWEST_VALUES = 8  # A column with fewer could not fill a leaf.
_PAIRED_NUMBERS, _PAIRING_EXAMPLES = 48, 512  # Pairs are sought among no more than these.
_WIDEST_DIFFERENCE = 0.8  # Its spread, as a share of that of the narrower of its two numbers.
_INCUMBENCY = 0.7  # The spread of a pair in use counts this much, since trees depend on it.


class DesignMatrix(NamedTuple):
    cells: Floats  # [example, place]
    inputs: Ints  # [place]: the input that it holds, rising
    complete: NDArray[np.bool_]  # [column]: whether every example has it
    pairs: Ints  # these three as in a `Forest`
    categories: Floats
    statistics: Floats


def design_matrix(sample: TrainingSample, targets: Ints, outputs: int, pairs: Ints) -> DesignMatrix:
    """Lay out a sample whose examples have these outputs. `pairs` are those of the last fit."""
    examples = sample.examples
    signed = sample.columns.astype(np.int64)  # As an index, a category's counts from the end.
    span = int(np.abs(sample.columns).max(initial=0)) + 1
    backwards, forwards = np.bincount(signed + span, minlength=2 * span).reshape(2, span)
    counts, shares = forwards + backwards[::-1], min(outputs, INPUTS_PER_COLUMN) - 1
    widths = 1 + shares * (backwards[::-1] > 0)
    commonest = np.argsort(-counts, kind="stable")
    room = min(_MOST_CELLS // len(examples), _MOST_INPUTS)
    widths[commonest[np.cumsum(widths[commonest]) > room]] = 0
    widths[counts < _FEWEST_VALUES] = 0
    owners, parts = np.nonzero(np.arange(INPUTS_PER_COLUMN) < widths[:, None])
    inputs = np.append(np.arange(DIFFERENCES), first_input(owners) + parts)

    cells = np.full((len(examples), len(inputs)), ABSENT_INPUT)
    # A value that is left out lands in the first place, which a difference then overwrites.
    offsets = (DIFFERENCES + np.cumsum(widths) - widths) * (widths > 0)
    offsets = np.append(offsets, offsets[::-1])[signed]
    places = np.repeat(np.arange(len(examples)) * len(inputs), examples["size"]) + offsets
    cells.ravel()[places] = sample.values

    numeric = DIFFERENCES + np.flatnonzero(widths[owners] == 1)
    few = cells[:: 1 + len(cells) // _PAIRING_EXAMPLES, numeric]
    pairs = _close_pairs(few.T, inputs[numeric], pairs)
    for at, (first, second) in enumerate(np.searchsorted(inputs, pairs)):
        cells[:, at] = cells[:, first] - cells[:, second] if first else 0.0

    coded = np.flatnonzero((signed < 0) & (offsets > 0))
    places = places[coded]
    categories, statistics, described = category_statistics(
        sample.values[coded], ~signed[coded], places // len(inputs), targets, shares
    )
    for part, numbers in enumerate(described):
        cells.ravel()[places + part] = numbers
    return DesignMatrix(cells, inputs, counts == len(examples), pairs, categories, statistics)


def _close_pairs(numbers: Floats, inputs: Ints, previous: Ints) -> Ints:
    """Choose the pairs of inputs, by their `numbers`. One that is chosen again keeps its place."""
    numbers = np.where(numbers == ABSENT_INPUT, np.nan, numbers)
    spreads = _spreads(numbers)
    varied = np.flatnonzero(spreads > 0)[:_PAIRED_NUMBERS]
    first, second = (varied[side] for side in np.triu_indices(len(varied), 1))
    narrower = np.minimum(spreads[first], spreads[second])
    with np.errstate(over="ignore"):  # As for an amount beside a tiny probability.
        widths = _spreads(numbers[first] - numbers[second]) / narrower
    candidates = np.column_stack([inputs[first], inputs[second]])
    same = (candidates[:, None] == previous).all(axis=2)  # [candidate, difference]
    widths[same.any(axis=1)] *= _INCUMBENCY
    chosen = np.argsort(widths, kind="stable")[:DIFFERENCES]
    chosen = chosen[widths[chosen] < _WIDEST_DIFFERENCE]
    stays, new = same[chosen].any(axis=0), chosen[~same[chosen].any(axis=1)]
    pairs: Ints = previous * stays[:, None]
    pairs[np.flatnonzero(~stays)[: len(new)]] = candidates[new]
    return pairs


def _spreads(numbers: Floats) -> Floats:
    """Give the range of each row without its outer sevenths; NaN if more than one is missing."""
    rising, tail = np.sort(numbers, axis=1), numbers.shape[1] // 7
    return rising[:, -1 - tail] - rising[:, tail]
