"""Categories, with Laplace smoothing. One that was never learned is no evidence."""

import numpy as np

from streamclf.jit import Floats, StructArray, inline, int64, routine
from streamclf.models.bayes.counts import Counts, add, find
from streamclf.models.bayes.scores import SCRATCH, multiply


@routine
def score_categories(
    counts: Counts, kinds: StructArray, values: StructArray, alpha: float, scores: Floats
) -> None:
    """Multiply each class's probability of each category into `scores`."""
    for index in range(len(values)):
        entry = values[index]
        at = find(counts, np.uint64(entry.value)) if entry.categorical else -1
        if at < 0:
            continue
        for label in range(len(kinds)):
            scores[SCRATCH, label] = 0.0
        while at >= 0:
            scores[SCRATCH, counts.entries[at].label] = counts.entries[at].count
            at = counts.entries[at].next
        for label in range(len(kinds)):
            extra = alpha * kinds[label].weight
            total = counts.totals[entry.column, label] + extra * counts.keys[entry.column]
            multiply(scores, label, (scores[SCRATCH, label] + extra) / total)


@inline
def count_categories(counts: Counts, values: StructArray, label: int, amount: float) -> None:
    for index in range(len(values)):
        entry = values[index]
        if entry.categorical:
            add(counts, np.uint64(entry.value), int64(entry.column), label, amount)
