"""This is the reader of LIBSVM and SVMlight files, whose lines are like `+1 3:0.5 17:1 # note`."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from streamclf import limits
from streamclf.files.cells import column_cells
from streamclf.files.chunk import Chunk
from streamclf.files.context import ReadContext
from streamclf.files.libsvm_scanner import (
    DROPPED,
    LIBSVM_ROW,
    MALFORMED,
    TOO_MANY,
    LibsvmColumns,
    scan_lines,
)
from streamclf.files.lines import MARK_ERRORS
from streamclf.files.sparse_rows import layout_for, rows_in_chunk
from streamclf.records.batch import CELL, Cells, as_bytes
from streamclf.records.numbers.digits import MOST_DIGITS
from streamclf.records.sparse import SPARSE, SparseRow

_VALUE = rb"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+|(?i:nan)"
_PAIRS = rb"(?:[ \t]*+\b\d++:(?:%b)(?![^\s#]))" % _VALUE
LIBSVM_START = re.compile(
    rb"(?:\s*+(?:#.*+|[-+.\d]++[ \t\r]*+(?=\n)))*+\s*+"  # Comments, and rows with no feature.
    rb"(?:[-+\w.]++|[-+\d.,]++)[ \t]++(?:qid:\d++)?+%b++[ \t]*+(?:[#\r\n]|$)" % _PAIRS
)
"""A LIBSVM file starts like this, and a table's header does not."""

_INDEX = re.compile(f"[0-9]{{1,{MOST_DIGITS}}}")
_PAIR = re.compile(rb"(?<!\S)(%b):(%b)(?!\S)" % (_INDEX.pattern.encode(), _VALUE))
_FAULTS = {
    MALFORMED: "is not a label and pairs of index:value",
    TOO_MANY: f"has more than {limits.RECORD_ITEMS} values",
} | {mark[0]: reason for mark, reason in MARK_ERRORS.items()}


class LibsvmReader:
    """This reader takes blocks of whole lines. A feature's name is its index."""

    unit = "line"

    def __init__(self, blocks: Iterator[bytes], context: ReadContext) -> None:
        fields = context.matcher.fields
        layout, self._blocks = layout_for(
            context.matcher, blocks, b"#", _features_of, _indexes, _is_index
        )
        self.columns: list[str] | None = [fields.label, *layout.columns]
        templates, self._prefix = column_cells([*layout.columns, SPARSE, fields.label], fields)
        templates["number"][:-2], templates["number"][-2:] = 0, np.nan
        places = {int(name): place for place, name in enumerate(layout.columns)}
        places |= {int(name): DROPPED for name in fields.ignore if _is_index(name)}
        listed = np.array(sorted(places.items()), np.int64).reshape(-1, 2).T.copy()
        self._columns = LibsvmColumns(templates, *listed)

    def chunks(self) -> Iterator[Chunk]:
        width, line = len(self._columns.templates), 1
        most = rows_in_chunk(width)
        for block in self._blocks:
            text, at = as_bytes(self._prefix + block), len(self._prefix)
            while at < len(text):
                rows, starts = np.empty(most, LIBSVM_ROW), np.empty(most + 1, np.int64)
                cells = np.empty(most * width, CELL)
                count, at, lines = scan_lines(text, at, self._columns, rows, starts, cells)
                faults, records = rows["fault"][:count], starts[: count + 1]
                errors = {row: _FAULTS[faults[row]] for row in np.flatnonzero(faults).tolist()}
                found = Cells(records, cells[: records[-1]], text)
                yield Chunk.from_lines(found, line + rows["line"][:count], errors)
                line += lines


def _is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name))


def _features_of(line: bytes) -> SparseRow:
    pairs = islice(_PAIR.finditer(line.partition(b"#")[0]), limits.RECORD_ITEMS)
    return {str(int(pair[1])): float(pair[2]) for pair in pairs}


def _indexes(sample: Sequence[SparseRow]) -> list[str]:
    """List the features up to the highest in the sample, or enough to show that they are many."""
    seen = {int(name) for row in sample for name in row}
    last = min(max(seen, default=0), limits.FIELDS)
    return list(map(str, range(0 if 0 in seen else 1, last + 1)))
