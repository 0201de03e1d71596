"""Gives the trees numbers in place of a category: its count, and some outputs' shares of that.

The trees will meet these statistics out of date, and without the label of the event in hand. So
where a column has many categories, an example gets those of a time well before it (Prokhorenkova et
al. 2018, "CatBoost"). Otherwise the trees would trust a card's record more than it deserves.
"""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Floats, Ints
from streamclf.models.ensemble.members.trees.forest import INPUTS_PER_COLUMN

_PERIODS, _SKIPPED_PERIODS = 16, 3  # The sample is cut into periods, and the latest few are unseen.
_PLENTY = 48  # With so many examples a category on average, a column's statistics are settled.
_PRIOR_EXAMPLES = 4.0  # A category's shares start from so many examples' worth of the overall ones.


class CategoryStatistics(NamedTuple):
    categories: Floats  # these two as in a `Forest`
    statistics: Floats
    inputs: list[Floats]  # [input of its column][value]: what the value's example gets


def category_statistics(
    values: Floats, columns: Ints, rows: Ints, targets: Ints, shares: int
) -> CategoryStatistics:
    """Describe some values, which are in `rows` of `targets`, by the first `shares` outputs."""
    categories, which = np.unique(values, return_inverse=True)
    periods = rows * _PERIODS // len(targets)
    groups = which * _PERIODS + periods

    def so_far(weights: Floats | None) -> Floats:
        """Sum by category and then any other, up to the start of each period and the end."""
        sums = np.bincount(groups, weights, (len(categories) + 1) * _PERIODS).reshape(-1, _PERIODS)
        return np.pad(sums.cumsum(axis=1, dtype=np.float64), [(0, 0), (1, 0)])

    seen = so_far(None)
    tables = [seen * _PERIODS / np.arange(_PERIODS + 1).clip(1)]
    for output in range(shares):
        hit = targets == output
        tables.append((so_far(hit[rows]) + _PRIOR_EXAMPLES * hit.mean()) / (seen + _PRIOR_EXAMPLES))
    statistics = np.zeros((len(categories) + 1, INPUTS_PER_COLUMN))
    statistics[:, : len(tables)] = np.column_stack([table[:, -1] for table in tables])

    owners = np.zeros(len(categories), np.int64)
    owners[which] = columns
    settled = np.bincount(columns) >= _PLENTY * np.bincount(owners)
    known = np.where(settled[columns], _PERIODS, np.maximum(periods - _SKIPPED_PERIODS, 0))
    places = which * (_PERIODS + 1) + known
    return CategoryStatistics(categories, statistics, [table.ravel()[places] for table in tables])
