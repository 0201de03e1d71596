"""Lays a sample out as a matrix of the trees' inputs.

A category becomes its count, and the shares of a few outputs among its examples. An example's own
label must not show in those, so it gets the shares of the other folds (Micci-Barreca 2001, "A
preprocessing scheme for high-cardinality categorical attributes").
"""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Floats, Ints
from streamclf.models.ensemble.members.trees.forest import (
    ABSENT_INPUT,
    INPUTS_PER_COLUMN,
    NEWEST,
    RECENCY,
)
from streamclf.models.ensemble.members.trees.training_sample import TrainingSample

_MOST_CELLS = 1 << 22  # Past this, the columns that the fewest examples have are left out,
_MOST_INPUTS = 1024  # and past this.
_FEWEST_VALUES = 8  # A column with fewer could not fill a leaf.
_FOLDS = 5
_PRIOR_EXAMPLES = 4.0  # A category's shares start from so many examples' worth of the overall ones.
_NEWEST_EXAMPLES = 1024  # Recency falls by one at this age, and again each time that it doubles.


class DesignMatrix(NamedTuple):
    cells: Floats  # [example, place]
    inputs: Ints  # [place]: the input that it holds, rising
    categories: Floats  # as in a `Forest`
    statistics: Floats


def design_matrix(sample: TrainingSample, targets: Ints, outputs: int) -> DesignMatrix:
    """Lay out a sample whose examples have these outputs, the commonest of which come first."""
    examples = sample.examples
    rows = np.repeat(np.arange(len(examples)), examples["size"])
    categorical = sample.columns < 0
    columns = np.where(categorical, ~sample.columns, sample.columns).astype(np.int64)
    counts, shares = np.bincount(columns), min(outputs, INPUTS_PER_COLUMN) - 1
    widths = np.ones(len(counts), np.int64)
    widths[columns[categorical]] += shares
    commonest = np.argsort(-counts, kind="stable")
    room = min(_MOST_CELLS // len(examples), _MOST_INPUTS)
    widths[commonest[np.cumsum(widths[commonest]) > room]] = 0
    widths[counts < _FEWEST_VALUES] = 0
    owners, parts = np.nonzero(np.arange(INPUTS_PER_COLUMN) < widths[:, None])
    inputs = np.append(RECENCY, 1 + owners * INPUTS_PER_COLUMN + parts)

    cells = np.full((len(examples), len(inputs)), ABSENT_INPUT)
    ages = sample.extent["added"] - 1 - examples["serial"]
    cells[:, 0] = NEWEST - np.frexp(ages // _NEWEST_EXAMPLES)[1]
    places = rows * len(inputs) + (1 + np.cumsum(widths) - widths)[columns]
    used = (widths > 0)[columns]
    numbers, coded = used & ~categorical, used & categorical
    cells.ravel()[places[numbers]] = sample.values[numbers]

    codes, which = np.unique(sample.values[coded], return_inverse=True)
    rows, places = rows[coded], places[coded]
    groups = which * _FOLDS + (examples["lot"] * (1 << 24)).astype(np.int64)[rows] % _FOLDS
    seen = np.bincount(groups, minlength=len(codes) * _FOLDS).reshape(-1, _FOLDS)
    statistics = np.zeros((len(codes) + 1, INPUTS_PER_COLUMN))
    statistics[:, 0] = np.append(seen.sum(axis=1), 1)
    cells.ravel()[places] = statistics[which, 0]
    for part in range(1, 1 + shares):
        hit = targets == part - 1
        hits = np.bincount(groups, hit[rows], seen.size).reshape(seen.shape)
        prior = hit.mean()
        all_hits, all_seen = hits.sum(axis=1, keepdims=True), seen.sum(axis=1, keepdims=True)
        statistics[:, part] = np.append(_smoothed(all_hits, all_seen, prior), prior)
        others = _smoothed(all_hits - hits, all_seen - seen, prior)
        cells.ravel()[places + part] = others.ravel()[groups]
    return DesignMatrix(cells, inputs, codes, statistics)


def _smoothed(hits: Floats, seen: Ints, prior: float) -> Floats:
    return (hits + _PRIOR_EXAMPLES * prior) / (seen + _PRIOR_EXAMPLES)
