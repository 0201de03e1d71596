"""This is the reader of JSON Lines, of a JSON array, and of indented objects end to end."""

import re
from collections.abc import Iterator
from itertools import compress

import numpy as np

from streamclf.files.chunk import Chunk
from streamclf.files.lines import marked_error, whole_lines
from streamclf.jit import Bytes, Ints, StructArray, kernel, struct_dtype
from streamclf.records.batch import as_bytes
from streamclf.records.decode import from_json
from streamclf.records.envelopes.connect import unwrap_all

JSON_START = re.compile(rb'\s*(\{\s*["}]|\{\s*$|\[\s*[{\]]|\[\s*$)')
"""JSON starts like this, and a table's header does not."""
MULTILINE_START = re.compile(rb"\s*(\[\s*([{\]]|$)|\{[ \t]*[\r\n]\s*(\"|$))")
"""An array or an indented object starts like this, so its lines are not its records."""

_JSON_SCAN = struct_dtype(
    depth=np.int64,  # the brackets that are open within the record
    line=np.int64,  # the line that the scan has reached
    in_string=np.bool_,  # it is between a string's quotes
    escaped=np.bool_,  # it is just after a backslash there
    in_record=np.bool_,  # a record has begun and not yet ended
)
"""`_mark_records` carries this from one block to the next."""
_LF, _CR, _SPACE, _QUOTE, _BACKSLASH, _COMMA = b'\n\r "\\,'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"


class JsonReader:
    """This reader takes blocks of UTF-8, and each record keeps its own JSON.

    If it `unwraps`, that is the payload of any record that has Kafka Connect's envelope.
    """

    unit = "line"
    columns: list[str] | None = None

    def __init__(self, blocks: Iterator[bytes], multiline: bool, unwraps: bool) -> None:
        self._blocks, self._multiline, self._unwraps = blocks, multiline, unwraps

    def chunks(self) -> Iterator[Chunk]:
        for whole, lines in (
            _multiline_documents(self._blocks) if self._multiline else _line_documents(self._blocks)
        ):
            documents, refused = unwrap_all(whole) if self._unwraps else (whole, {})
            batch = from_json(documents)
            errors = {row: marked_error(documents[row]) or why for row, why in batch.errors.items()}
            yield Chunk.from_lines(batch.records, lines, errors | refused, documents)


def _line_documents(blocks: Iterator[bytes]) -> Iterator[tuple[list[bytes], Ints]]:
    """Yield the lines of each block that are not blank, and their numbers."""
    line = 1
    for block in whole_lines(blocks):
        documents = block.splitlines()
        lines = np.arange(line, line + len(documents))
        line += len(documents)
        filled = list(map(bool, map(bytes.strip, documents)))
        yield list(compress(documents, filled)), lines[filled]


def _multiline_documents(blocks: Iterator[bytes]) -> Iterator[tuple[list[bytes], Ints]]:
    """Yield the records of each block, and the line on which each began."""
    scan = np.zeros(1, _JSON_SCAN)
    scan["line"] = 1
    began = np.zeros(0, np.int64)

    def rewritten() -> Iterator[bytes]:
        nonlocal began
        for block in blocks:
            text, lines = as_bytes(block), np.empty(len(block), np.int64)
            began = np.concatenate([began, lines[: _mark_records(text, scan, lines)]])
            yield text.tobytes()

    for documents, _ in _line_documents(rewritten()):
        lines, began = began[: len(documents)], began[len(documents) :]
        yield documents, lines


@kernel
def _mark_records(text: Bytes, scans: StructArray, lines: Ints) -> int:
    """Rewrite `text` in place, with line feeds between records and nowhere else.

    Fill `lines` with the line on which each record begins, and return how many did.
    """
    scan, count = scans[0], 0
    for at in range(len(text)):
        byte = text[at]
        scan.line += byte == _LF
        if scan.in_string and byte in (_LF, _CR):
            # JSON has no line break in a string: spoil this record, and spare the next.
            text[at], scan.in_string, scan.escaped = 0, False, False
        elif scan.in_string:
            scan.in_string = scan.escaped or byte != _QUOTE
            scan.escaped = not scan.escaped and byte == _BACKSLASH
        elif scan.depth == 0 and (byte <= _SPACE or byte in (_COMMA, _OPEN_ARRAY, _CLOSE_ARRAY)):
            text[at], scan.in_record = _LF, False
        elif byte in (_LF, _CR):
            text[at] = _SPACE
        else:
            if not scan.in_record:
                lines[count], scan.in_record = scan.line, True
                count += 1
            scan.in_string = byte == _QUOTE
            scan.depth += byte in (_OPEN_OBJECT, _OPEN_ARRAY)
            scan.depth = max(0, scan.depth - (byte in (_CLOSE_OBJECT, _CLOSE_ARRAY)))
    return count
