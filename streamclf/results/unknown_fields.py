"""A prediction about an event that the model does not know says which fields were `unknown`."""

import numpy as np

from streamclf.features import events
from streamclf.features.events import Events
from streamclf.jit import Bytes, Ints
from streamclf.models.base import DILUTED, UNKNOWN
from streamclf.records.batch import Cells, name_of
from streamclf.results.strings import Strings, with_key

_MOST_NAMED = 20


def with_unknown_fields(
    lines: Strings, ending: int, doubts: Bytes, rows: Ints, source: Events, records: Cells
) -> Strings:
    """Add the list to the lines that need it, before the `ending` bytes that close each."""
    doubted = np.flatnonzero(doubts >= DILUTED)
    if not len(doubted):
        return lines
    head, keys = source.head[rows[doubted]], source.features["key"]
    known: dict[tuple[int, bytes], list[str]] = {}
    columns, listed = (doubted, doubts[doubted], head["first"], head["last"]), []
    for line, doubt, first, last in zip(*(column.tolist() for column in columns), strict=True):
        shape = doubt, keys[first:last].tobytes()
        if shape not in known:
            known[shape] = _names(keys[first:last], doubt, records, int(rows[line]))
        listed.append((line, known[shape]))
    return with_key(lines, ending, b"unknown", listed)


def _names(keys: np.ndarray, doubt: int, records: Cells, row: int) -> list[str]:
    """Name a record's features: all of them, or only its texts if the rest may be known."""
    keys = keys if doubt == UNKNOWN else keys[keys & events.TYPE_BITS == events.TEXT]
    first, last = records.starts[row : row + 2]
    own = records.cells["key"][first:last]
    cells = first + np.flatnonzero(np.isin(own | events.TYPE_BITS, keys | events.TYPE_BITS))
    return sorted({name_of(records, cell) for cell in cells.tolist()})[:_MOST_NAMED]
