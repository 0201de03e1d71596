"""Format 1 saved the occupied slots of the encoder's two dictionaries, with padded names."""

from typing import Any

import numpy as np

from streamclf.persist.format1.arrays import Arrays, under
from streamclf.persist.state import State

_CATEGORY_BYTES = 80
_RECORD_FIELDS = 4096
"""A field's `rank` was its first record's position times this, plus its place in that record."""

_TERM_1 = np.dtype(
    [
        ("key", np.uint64),
        ("field", np.uint64),
        ("uses", np.int64),
        ("position", np.int64),
        ("place", np.int32),
        ("length", np.int16),
        ("text_votes", np.int8),
    ]
)


def migrate_encoder(arrays: Arrays, settings: dict[str, Any]) -> State:
    """Give version 1 of the encoder's state, from the arrays `fields.*` and `categories.*`."""
    parts = {name: _dictionary(under(name, arrays)) for name in ("fields", "categories")}
    return State(version=1, parameters={"category_bytes": _CATEGORY_BYTES}, parts=parts)


def _dictionary(arrays: Arrays) -> State:
    """The terms are already in the order of their slots. Their roles follow from the settings."""
    saved, padded = arrays["terms"], arrays["names"]
    terms = np.zeros(len(saved), _TERM_1)
    for name in ("key", "field", "uses", "length"):
        terms[name] = saved[name]
    terms["position"], terms["place"] = np.divmod(saved["rank"], _RECORD_FIELDS)
    terms["text_votes"] = saved["wordy"]
    names = padded[np.arange(padded.shape[1]) < saved["length"][:, None]]
    return State(version=1, arrays={"terms": terms, "names": names})
