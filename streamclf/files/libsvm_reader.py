"""This is the reader of LIBSVM and SVMlight files, whose lines are like `+1 3:0.5 17:1 # note`."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from streamclf import limits
from streamclf.files.chunk import Chunk
from streamclf.files.context import ReadContext
from streamclf.files.sparse_rows import layout_for, numbered_lines, sparse_chunks
from streamclf.records.sparse import SPARSE, SparseRow

_VALUE = rb"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+|(?i:nan)"
_PAIRS = rb"(?:[ \t]*+\b\d++:(?:%b)(?![^\s#]))" % _VALUE
_LABEL_AND_QUERY = rb"(?:([^\s:#]++)(?![^\s#]))?+(?:[ \t]*+qid:\d++)?+"
_LINE = re.compile(rb"%b(%b*+)[ \t]*+(?:#.*)?" % (_LABEL_AND_QUERY, _PAIRS))
LIBSVM_START = re.compile(
    rb"(?:\s*+(?:#.*+|[-+.\d]++[ \t\r]*+(?=\n)))*+\s*+"  # Comments, and rows with no feature.
    rb"(?:[-+\w.]++|[-+\d.,]++)[ \t]++(?:qid:\d++)?+%b++[ \t]*+(?:[#\r\n]|$)" % _PAIRS
)
"""A LIBSVM file starts like this, and a table's header does not."""


class LibsvmReader:
    """This reader takes blocks of whole lines. A feature's name is its index."""

    unit = "line"

    def __init__(self, blocks: Iterator[bytes], context: ReadContext) -> None:
        lines = numbered_lines(blocks, b"#")
        self._layout, read = layout_for(context.matcher, lines, _features_of, _indexes, str.isdigit)
        self._blocks = chain(read, lines)
        fields = context.matcher.fields
        self._label, self._ignored = fields.label, set(filter(str.isdigit, fields.ignore))
        self.columns: list[str] | None = [self._label, *self._layout.columns]

    def chunks(self) -> Iterator[Chunk]:
        return sparse_chunks(self._blocks, self._record_of, len(self._layout.columns))

    def _record_of(self, line: bytes) -> dict[str, Any]:
        label, pairs = _label_and_pairs(line)
        if not (self._layout.columns or self._ignored):
            return {self._label: label, SPARSE: pairs}
        features = _features(pairs)
        for name in self._ignored:
            features.pop(name, None)
        return self._layout.record(features) | {self._label: label}


def _label_and_pairs(line: bytes) -> tuple[bytes | None, bytes]:
    if line.count(b":") > limits.RECORD_ITEMS:
        raise ValueError(f"has more than {limits.RECORD_ITEMS} values")
    if not (found := _LINE.fullmatch(line)):
        raise ValueError("is not a label and pairs of index:value")
    return found[1], found[2].lstrip()


def _features(pairs: bytes) -> dict[str, float]:
    parts = pairs.decode().replace(":", " ").split()
    return dict(zip(parts[::2], map(float, parts[1::2]), strict=True))


def _features_of(line: bytes) -> SparseRow:
    return _features(_label_and_pairs(line)[1])


def _indexes(sample: Sequence[SparseRow]) -> list[str]:
    """List the features up to the highest in the sample, or enough to show that they are many."""
    seen = {int(name) for row in sample for name in row}
    last = min(max(seen, default=0), limits.FIELDS)
    return list(map(str, range(0 if 0 in seen else 1, last + 1)))
