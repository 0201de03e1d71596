"""In sparse data a record lists few of many features, and one that is absent is zero.

Such features travel in one string, as LIBSVM writes them, and the models read them as they read the
words of a text. So they cost only as much as the values that are present. The few that most records
have are better off as columns, and a `SparseLayout` says which those are.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Self

from streamclf import limits

SPARSE = "_sparse"
"""This field holds a record's sparse features, as in "17:1 free:2 903:-0.5"."""
SAMPLE_ROWS = 256
"""A layout is chosen from so many of a stream's first records."""

SparseRow = Mapping[str, float]

# Data with at most so many features, or with this share of its cells filled, is a table.
_NARROW, _DENSE = 64, 0.1
_WIDEST = limits.FIELDS * 3 // 4
_UNIT_TOLERANCE = 1e-3  # Files round their values.


class SparseLayout:
    """A layout makes records of sparse rows. `columns` are fields, with zero where absent."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.columns = tuple(columns)
        self._zeros = dict.fromkeys(self.columns, 0)

    @classmethod
    def choose(cls, sample: Sequence[SparseRow], names: Collection[str]) -> Self:
        """Give every one of `names` a column if they make a table, or else only the common ones."""
        filled = sum(map(len, sample)) >= _DENSE * len(sample) * len(names)
        if len(names) <= _NARROW or (filled and len(names) <= _WIDEST):
            return cls(names)
        return cls.of_common(sample)

    @classmethod
    def of_common(cls, sample: Sequence[SparseRow], share: float = 0.5) -> Self:
        """Give columns to the measurements that this share of rows have, but not to words."""
        if have_unit_length(sample):
            return cls(())
        by_name = values_by_name(sample)
        common = [name for name, values in by_name.items() if len(values) >= share * len(sample)]
        if have_unit_length(without_constant_names(sample)):
            return cls(name for name in common if len(by_name[name]) == len(sample))
        return cls([name for name in common if not _are_counts(by_name[name])][:_WIDEST])

    def record(self, row: SparseRow) -> dict[str, Any]:
        """Give the fields of a row."""
        zeros = self._zeros
        record: dict[str, Any] = zeros | {name: row[name] for name in row.keys() & zeros.keys()}
        if pairs := [
            f"{name.replace(' ', '_')}:{value}"
            for name, value in row.items()
            if value and name not in zeros
        ]:
            record[SPARSE] = " ".join(pairs)
        return record


def values_by_name(sample: Iterable[SparseRow]) -> dict[str, list[float]]:
    """List the values that each feature has."""
    found = defaultdict(list)
    for row in sample:
        for name, value in row.items():
            found[name].append(value)
    return found


def without_constant_names(sample: Sequence[SparseRow]) -> list[SparseRow]:
    """Give the rows without the features that every one of them has."""
    constant = set(sample[0]).intersection(*sample) if sample else set()
    return [{name: x for name, x in row.items() if name not in constant} for row in sample]


def have_unit_length(sample: Iterable[SparseRow]) -> bool:
    """Tell whether the rows are positive and scaled to a length of one, as those of TF-IDF are."""
    rows = [row.values() for row in sample if row]
    return bool(rows) and all(
        min(values) > 0 and abs(math.hypot(*values) - 1) < _UNIT_TOLERANCE for values in rows
    )


def _are_counts(values: Sequence[float]) -> bool:
    return min(values) == 1 and all(value % 1 == 0 for value in values)
