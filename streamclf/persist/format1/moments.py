"""Format 1 of the running moments that naive Bayes and the KNN model kept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MOMENT_NAMES = {"count": "count", "mean": "mean", "spread": "m2"}
"""Format 1's name for each field of a class's moments, and its name from then on."""
COLUMN_NAMES = MOMENT_NAMES | {
    "doubt": "outlier_score",
    "first": "first",
    "second": "second",
    "different": "distinct",
}
"""The same for a column's moments."""


def by_column(quads: NDArray[Any], columns: int, names: dict[str, str]) -> NDArray[Any]:
    """Turn structs that had four columns in each field into one struct a column."""
    outer = quads.shape[:-1]
    table = np.empty((*outer, columns), [(name, np.float64) for name in names.values()])
    for old, new in names.items():
        table[new] = quads[old].reshape(*outer, 4 * quads.shape[-1])[..., :columns]
    return table
