"""What a person is shown of an event: its JSON, within a size that the queue can afford."""

import math
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streamclf.records.batch import Batch, Cells
from streamclf.records.ids import ids_of
from streamclf.records.numbers.digits import EXACT

MOST_BYTES = 16 << 10
_MOST_FIELDS = 200
_SHORT_BYTES = 40  # A string of this length is never cut.
_OBJECT = msgspec.json.Decoder(dict[str, Any])


def content_of(payload: bytes | None, records: Cells, row: int) -> bytes:
    """Give the payload if it is a small JSON object, or else the row's fields by dotted name."""
    if payload and len(payload) <= MOST_BYTES:
        with suppress(msgspec.MsgspecError, ValueError, RecursionError):
            _OBJECT.decode(payload)
            return payload.strip()
    return msgspec.json.encode(_fields(records, row))


def value_in(records: Cells, row: int, field: str) -> str:
    """Spell one row's field as an id is, or give an empty string."""
    cells = records.cells[records.starts[row] : records.starts[row + 1]]
    alone = Cells(np.array([0, len(cells)]), cells, records.text)
    return ids_of(Batch(alone), field)[0] or ""


def _fields(records: Cells, row: int) -> dict[str, Any]:
    cells, text = records.cells[records.starts[row] : records.starts[row + 1]], records.text.data
    if len(cells) > _MOST_FIELDS:  # Strings say more to a person than a vector's numbers do.
        chosen = np.argsort(~np.isnan(cells["number"]), kind="stable")[:_MOST_FIELDS]
        cells = cells[np.sort(chosen)]
    long_strings = np.count_nonzero(cells["end"] - cells["begin"] > _SHORT_BYTES)
    room, fields = MOST_BYTES // max(int(long_strings), 1), dict[str, Any]()
    for _, number, name_begin, name_end, begin, end in cells.tolist():
        name, value = str(text[name_begin:name_end], errors="replace"), number
        if math.isnan(number):
            value = str(text[begin : min(end, begin + room)], errors="replace")
            value += "…" * (end - begin > room)
        elif number.is_integer() and abs(number) <= EXACT:
            value = int(number)
        if name.endswith("[]") and isinstance(items := fields.setdefault(name[:-2], []), list):
            items.append(value)
        else:
            fields[name] = value
    return fields
