"""Gives the trees numbers in place of a category: its count, and some outputs' shares of that.

The trees will meet these statistics out of date, and without the label of the event in hand. So
where a column has many categories, an example gets those of a time well before it (Prokhorenkova et
al. 2018, "CatBoost"). Otherwise the trees would trust a card's record more than it deserves.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamclf.jit import Floats, Ints
from streamclf.models.ensemble.members.trees.category_index import number_categories
from streamclf.models.ensemble.members.trees.forest import INPUTS_PER_COLUMN

_PERIODS, _SKIPPED_PERIODS = 16, 3  # The sample is cut into periods, and the latest few are unseen.
_PLENTY = 48  # With so many examples a category on average, a column's statistics are settled.
_PRIOR_EXAMPLES = 4.0  # A category's shares start from so many examples' worth of the overall ones.


class CategoryStatistics(NamedTuple):
    categories: Floats  # these two as in a `Forest`
    statistics: Floats
    inputs: Floats  # [input of its column, value]: what the value's example gets


def category_statistics(
    values: Floats, columns: Ints, rows: Ints, targets: Ints, shares: int
) -> CategoryStatistics:
    """Describe some values, which are in rising `rows` of `targets`, by the first few outputs."""
    categories, which = number_categories(values)
    overall = np.bincount(targets, minlength=shares)[:shares, None] / len(targets)
    # The last row counts all the other outputs, and the last column stays empty.
    counts = np.zeros((shares + 1, len(categories) + 1))
    places = np.minimum(targets, shares)[rows] * counts.shape[1] + which

    def describe(counts: Floats, periods: int) -> Floats:
        seen = counts.sum(axis=0)
        shrunk = (counts[:shares] + _PRIOR_EXAMPLES * overall) / (seen + _PRIOR_EXAMPLES)
        return np.vstack([seen * _PERIODS / max(periods, 1), shrunk])

    inputs = np.zeros((shares + 1, len(values)))
    ends = np.searchsorted(rows, -(-np.arange(_PERIODS + 1) * len(targets) // _PERIODS))
    for known, (begin, end) in enumerate(pairwise(ends)):
        if known + _SKIPPED_PERIODS < _PERIODS:
            first = ends[known + _SKIPPED_PERIODS] if known else 0
            served = slice(first, ends[known + _SKIPPED_PERIODS + 1])
            inputs[:, served] = describe(counts.take(which[served], axis=1), known)
        np.add.at(counts.ravel(), places[begin:end], 1.0)
    final = describe(counts, _PERIODS)

    owners = np.zeros(len(categories), np.int64)
    owners[which] = columns
    settled = np.flatnonzero((np.bincount(columns) >= _PLENTY * np.bincount(owners))[columns])
    for part, numbers in zip(inputs, final, strict=True):
        part[settled] = numbers[which[settled]]
    statistics = np.zeros((len(categories) + 1, INPUTS_PER_COLUMN))
    statistics[:, : shares + 1] = final.T
    return CategoryStatistics(categories, statistics, inputs)
