"""Format 1 of the KNN model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.persist.format1.arrays import Arrays, under
from streamclf.persist.format1.moments import COLUMN_NAMES, by_column
from streamclf.persist.state import State

_NUMERIC, _CATEGORICAL = 1, 2  # The codes of `kinds`.
_MAX_TOKENS = 1024  # So many distinct tokens of a text were kept.
_GROUP = 64  # A posting had a bit for each of so many examples.


def migrate_knn(arrays: Arrays, settings: dict[str, Any]) -> State:
    """Give version 1 of the model's state. Example `n` was in slot `n % window` of a ring."""
    saved, window = under("knn", arrays), settings["knn"]["window"]
    kinds, learned = saved["kinds"], int(saved["learned"][0])
    held = len(saved["labels"])
    if held != min(learned, window):
        raise ValueError("the window has the wrong length")
    oldest_first = np.arange(learned - held, learned) % window
    names = COLUMN_NAMES | {"low": "low", "high": "high"}
    migrated = {
        "numeric": kinds == _NUMERIC,
        "categorical": kinds == _CATEGORICAL,
        "moments": by_column(saved["columns"], len(kinds), names),
        "labels": saved["labels"][oldest_first],
        "keys": saved["keys"][oldest_first],
        "weights": np.ones(held),
        "values": saved["values"][oldest_first],
        "text_sizes": saved["sizes"][oldest_first],
        "tokens": _tokens(saved["postings"], learned - held),
    }
    return State(1, {"window": window, "max_tokens": _MAX_TOKENS}, arrays=migrated)


def _tokens(postings: NDArray[Any], oldest: int) -> NDArray[np.uint32]:
    """List the tokens of each example from number `oldest` on, one sorted text after another."""
    bits = np.unpackbits(postings["members"].astype("<i8").view(np.uint8), bitorder="little")
    posting, member = np.divmod(np.flatnonzero(bits), _GROUP)
    example = postings["group"][posting] * _GROUP + member
    tokens = postings["token"][posting]
    order = np.lexsort((tokens, example))
    return np.asarray(tokens[order[example[order] >= oldest]], np.uint32)
