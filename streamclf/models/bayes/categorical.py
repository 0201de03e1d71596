"""Categorical naive Bayes, with additive (Laplace) smoothing.

A category that was never learned is no evidence.
"""

import numpy as np

from streamclf.jit import Floats, StructArray, inline, int64, routine
from streamclf.models.bayes.count_table import CountTable, add_count, first_entry
from streamclf.models.bayes.likelihoods import SCRATCH, multiply


@routine
def score_categories(
    counts: CountTable, class_stats: StructArray, values: StructArray, alpha: float, scores: Floats
) -> None:
    """Multiply each class's probability of each category into `scores`."""
    for index in range(len(values)):
        entry = values[index]
        at = first_entry(counts, np.uint64(entry.value)) if entry.categorical else -1
        if at < 0:
            continue
        for label in range(len(class_stats)):
            scores[SCRATCH, label] = 0.0
        while at >= 0:
            scores[SCRATCH, counts.entries[at].label] = counts.entries[at].count
            at = counts.entries[at].next
        for label in range(len(class_stats)):
            extra = alpha * class_stats[label].weight
            total = counts.totals[entry.column, label] + extra * counts.distinct_keys[entry.column]
            multiply(scores, label, (scores[SCRATCH, label] + extra) / total)


@inline
def count_categories(counts: CountTable, values: StructArray, label: int, amount: float) -> None:
    """Add `amount`, which may be negative, to the class's count of each of a step's categories."""
    for index in range(len(values)):
        entry = values[index]
        if entry.categorical:
            add_count(counts, np.uint64(entry.value), int64(entry.column), label, amount)
