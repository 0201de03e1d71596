"""Format 1 of naive Bayes."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields
from numpy.typing import NDArray

from streamclf.persist.format1.arrays import Arrays, renamed
from streamclf.persist.format1.moments import COLUMN_NAMES, MOMENT_NAMES, by_column
from streamclf.persist.state import State


def migrate_bayes(arrays: Arrays, settings: dict[str, Any]) -> State:
    """Give version 1 of the model's state. Spare columns and classes stay, and are empty."""
    columns, classes = arrays["categories.totals"].shape
    categories = _without_links(arrays["categories.entries"])
    has_text = "words.entries" in arrays
    migrated = {
        "class_stats": renamed(arrays["bayes.kinds"], recent="faded_examples"),
        "pooled_moments": by_column(arrays["bayes.columns"], columns, COLUMN_NAMES),
        "class_moments": by_column(arrays["bayes.cells"], columns, MOMENT_NAMES),
        "category_counts": categories,
        "category_totals": arrays["categories.totals"],
        "token_counts": _without_links(arrays["words.entries"]) if has_text else categories[:0],
        "token_totals": arrays["words.totals"] if has_text else np.zeros((1, classes)),
    }
    return State(1, {"text": settings["nb"]["text"]}, {"has_text": has_text}, migrated)


def _without_links(entries: NDArray[Any]) -> NDArray[Any]:
    """Leave out `next`, which was part of the hash table."""
    counts: NDArray[Any] = repack_fields(entries[["key", "count", "column", "label"]])
    return counts
