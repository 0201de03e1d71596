"""A Debezium change event has the row in `after`, and says in `op` what happened to it."""

import numpy as np

from streamclf.records.batch import Cells, values_of
from streamclf.records.envelopes.opened import NO_RECORD, Opened
from streamclf.records.named_cells import (
    cells_in,
    lifted,
    named,
    prefixed,
    rows_with,
    select_cells,
)

_WITH_ROW = ("c", "r", "u")
"""These are an insert, a row of a snapshot and an update."""
_WITHOUT_ROW = ("d", "t", "m")
"""These are a deletion, a truncation and a logical decoding message."""
_UNAVAILABLE = b"__debezium_unavailable_value"
"""An update has this in place of a long value that it did not change."""


def open_changes(records: Cells) -> Opened:
    """Give the rows after their changes. One that `ExtractNewRecordState` flattened stays so."""
    parts = named(records, ["after", "before"])
    for part in ("after.", "before.", "source."):
        parts |= prefixed(records, part)
    has_parts = rows_with(records, parts).tolist()
    operations = {row: op for row, op in values_of(records, "op") if has_parts[row]}
    changes = np.zeros(len(has_parts), np.bool_)
    changes[[row for row, op in operations.items() if op in _WITH_ROW + _WITHOUT_ROW]] = True
    gone = [row for row, op in operations.items() if op in _WITHOUT_ROW]
    gone += [row for row, flag in values_of(records, "__deleted") if flag == "true"]
    inner = _without_placeholders(lifted(records, "after", changes))
    outer = select_cells(records, cells_in(records, changes))
    opened = Opened(inner, outer, dict.fromkeys(gone, NO_RECORD))
    # The connector for MongoDB gives a document as a string.
    documents = {row: str(value).encode() for row, value in values_of(outer, "after")}
    return opened.with_documents("after", documents)


def _without_placeholders(records: Cells) -> Cells:
    cells, wanted = records.cells, np.ones(len(records.cells), np.bool_)
    likely = np.flatnonzero(cells["end"] - cells["begin"] == len(_UNAVAILABLE))
    texts = records.text[cells["begin"][likely, None] + np.arange(len(_UNAVAILABLE))]
    wanted[likely] = (texts != np.frombuffer(_UNAVAILABLE, np.uint8)).any(axis=1)
    return records if wanted.all() else select_cells(records, wanted)
