"""The form in which naive Bayes is saved: plain tables by class and column, with no spare room."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, StructArray
from streamclf.models.bayes.count_table import COUNT_ENTRY
from streamclf.models.bayes.gaussian import CLASS_MOMENTS, POOLED_MOMENTS
from streamclf.models.bayes.steps import CLASS_STATS
from streamclf.models.moments import unpacked_dtype
from streamclf.persist.state import State

SAVED_POOLED = unpacked_dtype(POOLED_MOMENTS, derived=("variance", "half_precision"))
SAVED_MOMENTS = unpacked_dtype(CLASS_MOMENTS)
SAVED_COUNT = np.dtype(
    [(name, COUNT_ENTRY[name]) for name in COUNT_ENTRY.names or () if name != "next"]
)


class SavedBayes(NamedTuple):
    """Everything that naive Bayes has learned. Each field is an array of its `State`."""

    class_stats: StructArray  # [class]
    pooled_moments: StructArray  # [column]
    class_moments: StructArray  # [class, column]
    category_counts: StructArray  # oldest first, which decides what a full table drops
    category_totals: Floats  # [column, class]; summing the counts again would round differently
    token_counts: StructArray
    token_totals: Floats  # [1, class]

    @classmethod
    def read(cls, state: State) -> Self:
        """Take the arrays of a state, and check them against each other."""
        class_stats = state.array("class_stats", CLASS_STATS)
        pooled_moments = state.array("pooled_moments", SAVED_POOLED)
        classes, columns = len(class_stats), len(pooled_moments)
        if not (class_stats["weight"] >= 1).all():
            raise ValueError("a class's weight is out of range")
        return cls(
            class_stats,
            pooled_moments,
            state.array("class_moments", SAVED_MOMENTS, (classes, columns)),
            *_read_counts(state, "category", columns, classes),
            *_read_counts(state, "token", 1, classes),
        )

    def trimmed(self) -> "SavedBayes":
        """Leave out the classes and columns after the last that has anything learned."""
        learned = (self.class_moments["count"] != 0) | (self.category_totals.T != 0)
        has_column = learned.any(axis=0) | (self.pooled_moments["count"] != 0)
        has_class = learned.any(axis=1) | (self.token_totals[0] != 0)
        has_class |= self.class_stats != new_class_stats(1)
        has_column[self.category_counts["column"]] = True
        has_class[self.category_counts["label"]] = has_class[self.token_counts["label"]] = True
        columns, classes = _through_last(has_column), _through_last(has_class)
        return self._replace(
            class_stats=self.class_stats[:classes],
            pooled_moments=self.pooled_moments[:columns],
            class_moments=self.class_moments[:classes, :columns],
            category_totals=self.category_totals[:columns, :classes],
            token_totals=self.token_totals[:, :classes],
        )


def new_class_stats(classes: int) -> StructArray:
    """Make the `CLASS_STATS` of classes that have nothing learned."""
    class_stats = np.zeros(classes, CLASS_STATS)
    class_stats["weight"] = 1.0
    return class_stats


def _through_last(flags: NDArray[np.bool_]) -> int:
    return int(np.flatnonzero(flags).max(initial=-1)) + 1


def _read_counts(state: State, kind: str, columns: int, classes: int) -> tuple[StructArray, Floats]:
    counts = state.array(f"{kind}_counts", SAVED_COUNT)
    for field, end in ("column", columns), ("label", classes), ("count", np.inf):
        if not ((counts[field] >= 0) & (counts[field] < end)).all():
            raise ValueError(f"{kind}_counts has a {field} out of range")
    return counts, state.array(f"{kind}_totals", np.float64, (columns, classes))
