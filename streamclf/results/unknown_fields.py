"""A prediction about an event that the model does not know says which fields were `unknown`."""

import msgspec
import numpy as np

from streamclf.features import events
from streamclf.features.events import Events
from streamclf.jit import Bytes, Ints
from streamclf.models.base import DILUTED, UNKNOWN
from streamclf.records.batch import Cells, as_bytes, name_of
from streamclf.results.strings import Strings

_MOST_NAMED = 20


def with_unknown_fields(
    lines: Strings, ending: int, doubts: Bytes, rows: Ints, source: Events, records: Cells
) -> Strings:
    """Add the list to the lines that need it, before the `ending` bytes that close each."""
    doubted = np.flatnonzero(doubts >= DILUTED)
    if not len(doubted):
        return lines
    head, keys, data = source.head[rows[doubted]], source.features["key"], lines.data.data
    known: dict[tuple[int, bytes], bytes] = {}
    parts: list[bytes | memoryview] = []
    added, done = np.zeros(len(lines.offsets), np.int64), 0
    columns = doubted, doubts[doubted], head["first"], head["last"], lines.offsets[doubted + 1]
    for line, doubt, first, last, end in zip(*(column.tolist() for column in columns), strict=True):
        shape = doubt, keys[first:last].tobytes()
        if shape not in known:
            names = _names(keys[first:last], doubt, records, int(rows[line]))
            known[shape] = b',"unknown":' + msgspec.json.encode(names)
        parts += [data[done : end - ending], known[shape]]
        added[line + 1], done = len(known[shape]), end - ending
    return Strings(as_bytes(b"".join([*parts, data[done:]])), lines.offsets + added.cumsum())


def _names(keys: np.ndarray, doubt: int, records: Cells, row: int) -> list[str]:
    """Name a record's features: all of them, or only its texts if the rest may be known."""
    keys = keys if doubt == UNKNOWN else keys[keys & events.TYPE_BITS == events.TEXT]
    first, last = records.starts[row : row + 2]
    own = records.cells["key"][first:last]
    cells = first + np.flatnonzero(np.isin(own | events.TYPE_BITS, keys | events.TYPE_BITS))
    return sorted({name_of(records, cell) for cell in cells.tolist()})[:_MOST_NAMED]
