"""JSON Lines, and JSON that spreads its records over lines: an array, or objects end to end."""

import re
from collections.abc import Iterator
from itertools import compress

import numpy as np

from streamclf.files.chunk import Chunk
from streamclf.files.lines import flaw, whole_lines
from streamclf.jit import Bytes, Ints, StructArray, kernel, struct_dtype
from streamclf.records.batch import as_bytes
from streamclf.records.decode import from_json

OPENING = re.compile(rb'\s*(\{\s*["}]|\{\s*$|\[\s*[{\]]|\[\s*$)')
"""How JSON starts, and a table's header does not."""
SPREAD = re.compile(rb"\s*(\[\s*([{\]]|$)|\{[ \t]*[\r\n]\s*(\"|$))")

_SCAN = struct_dtype(depth=np.int64, line=np.int64, in_string=np.bool_, escaped=np.bool_,
               in_record=np.bool_)  # fmt: skip
_LF, _CR, _SPACE, _QUOTE, _BACKSLASH, _COMMA = b'\n\r "\\,'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"


class JsonText:
    unit = "line"
    columns: list[str] | None = None

    def __init__(self, blocks: Iterator[bytes], spread: bool) -> None:
        """Each of `blocks` is UTF-8."""
        self._blocks, self._spread = blocks, spread

    def chunks(self) -> Iterator[Chunk]:
        for documents, lines in _unspread(self._blocks) if self._spread else _lines(self._blocks):
            batch = from_json(documents)
            errors = {row: flaw(documents[row]) or why for row, why in batch.errors.items()}
            yield Chunk.of(batch.records, lines, errors, documents)


def _lines(blocks: Iterator[bytes]) -> Iterator[tuple[list[bytes], Ints]]:
    line = 1
    for block in whole_lines(blocks):
        documents = block.splitlines()
        lines = np.arange(line, line + len(documents))
        line += len(documents)
        filled = list(map(bool, map(bytes.strip, documents)))
        yield list(compress(documents, filled)), lines[filled]


def _unspread(blocks: Iterator[bytes]) -> Iterator[tuple[list[bytes], Ints]]:
    """Rewrites the text with one record a line, and keeps the line that each really began on."""
    scan = np.zeros(1, _SCAN)
    scan["line"] = 1
    began = np.zeros(0, np.int64)

    def rewritten() -> Iterator[bytes]:
        nonlocal began
        for block in blocks:
            text, lines = as_bytes(block), np.empty(len(block), np.int64)
            began = np.concatenate([began, lines[: _mark_records(text, scan, lines)]])
            yield text.tobytes()

    for documents, _ in _lines(rewritten()):
        lines, began = began[: len(documents)], began[len(documents) :]
        yield documents, lines


@kernel
def _mark_records(text: Bytes, scans: StructArray, lines: Ints) -> int:
    """Leave a line feed after each record and nowhere else. Notes the `lines` where they begin."""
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
