"""Delimited text to cells, as RFC 4180 has it.

The CSV libraries of this speed give no line numbers, and let a stray quote swallow the rows that
follow. Here a quote opens a value only if another properly closes it.
"""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Bytes, Ints, StructArray, inline, int64, kernel, routine, struct_dtype
from streamclf.jit.simd_bytes import WIDTH, first_of

ROW = struct_dtype(begin=np.int64, end=np.int64, line=np.int64, breaks=np.int64, width=np.int64,
             filled=np.int64, stray=np.bool_, doubtful=np.bool_)  # fmt: skip
"""One record: its span, first line and line breaks, its count of values, and that count less the
empty ones at the end. It is `doubtful` if each of its lines could be a record too."""

PADDING = np.zeros(WIDTH, np.uint8)
_LF, _CR, _SPACE, _QUOTE = b'\n\r "'
_OPEN, _STRAY, _BARE, _QUOTED = -2, -1, 0, 1


class Dialect(NamedTuple):
    separator: int
    quotes: bool
    width: int


class Found(NamedTuple):
    rows: StructArray
    starts: Ints
    cells: StructArray


@inline
def _stop(text: Bytes, at: int, byte: int) -> int:
    """The next `byte` or line end. The text ends with one."""
    step = WIDTH
    while step == WIDTH:
        step = first_of(text, at, byte, _LF, _CR)
        at += step
    return at


@routine
def _closing_quote(text: Bytes, at: int, end: int, separator: int) -> int:
    """Where the value that starts at `at` closes: `end` if not yet, `_STRAY` if it cannot."""
    while at < end:
        at = _stop(text, at, int64(_QUOTE))
        after = at + 1
        if at < end and text[at] == _QUOTE and text[after] != _QUOTE:
            while text[after] == _SPACE and separator != _SPACE:
                after += 1
            byte = text[after]
            return at if (byte == separator) | (byte == _LF) | (byte == _CR) else _STRAY
        at = after + (text[at] == _QUOTE)
    return end


@routine
def _count_lines(text: Bytes, at: int, end: int, dialect: Dialect) -> tuple[int, bool]:
    """A record's lines, and whether each has the separators of a row."""
    lines, separators, alike = 0, 0, dialect.width > 1
    while at <= end:
        at = _stop(text, at, dialect.separator)
        if text[at] == dialect.separator:
            separators += 1
        elif text[at] == _CR or text[at - 1] != _CR:
            alike &= separators == dialect.width - 1
            lines, separators = lines + 1, 0
        at += 1
    return lines, alike


@routine
def _unescape(text: Bytes, begin: int, end: int) -> int:
    """Turn each doubled quote into one, in place, and return the new end."""
    while begin < end and text[begin] != _QUOTE:
        begin = _stop(text, begin + 1, int64(_QUOTE))
    kept = at = min(begin, end)
    while at < end:
        text[kept] = text[at]
        kept += 1
        at += 2 if text[at] == _QUOTE else 1
    return kept


@inline
def _value(text: Bytes, at: int, end: int, dialect: Dialect) -> tuple[int, int, int, int]:
    """The span of the value at `at`, where its separator or line end is, and how it is quoted."""
    while text[np.uint64(at)] == _SPACE:
        at += 1
    first, last, quoting = at, at, _BARE
    if text[np.uint64(at)] == _QUOTE and dialect.quotes:
        last = _closing_quote(text, at + 1, end, dialect.separator)
        quoting = _OPEN if last == end else _STRAY if last == _STRAY else _QUOTED
        if quoting == _QUOTED:
            first, at = at + 1, last
    at = _stop(text, at, dialect.separator)
    if quoting != _QUOTED:
        last = at
        while last > first and text[np.uint64(last - 1)] <= _SPACE:
            last -= 1
        # A quote with no partner in its value is a slip of the hand, not part of the text.
        if quoting != _BARE and _closing_quote(text, first + 1, last, dialect.separator) == last:
            first += 1
    return first, last, at, quoting


@kernel
def split(
    text: Bytes, begin: int, final: bool, dialect: Dialect, columns: StructArray, found: Found
) -> tuple[int, int, int]:
    """Fill `found`, until it is full, from `text[begin:]`: whole lines and then `PADDING`.

    Each cell starts as a copy of its column's; nameless columns and empty values get none. Unless
    the text is `final`, a record whose quote is still open stays unread. Returns the number of
    records, where reading stopped, and the number of lines before that.
    """
    rows, starts, cells = found
    end = len(text) - len(PADDING)
    count = line = 0
    while begin < end and count < len(rows):
        at, used, width, filled, stray, quoted = begin - 1, starts[count], 0, 0, False, False
        while width == 0 or text[np.uint64(at)] == dialect.separator:
            first, last, at, quoting = _value(text, at + 1, end, dialect)
            if quoting == _OPEN and not final:
                return count, begin, line
            quoted |= quoting == _QUOTED
            stray |= quoting < _BARE
            width += 1
            if last > first:
                filled = width
                if width <= len(columns) and columns[np.uint64(width - 1)].name_end:
                    cell = cells[np.uint64(used)]
                    cells[np.uint64(used)] = columns[np.uint64(width - 1)]
                    cell.begin, cell.end = first, last
                    used += 1
        lines, alike = 1, False
        if quoted:
            lines, alike = _count_lines(text, begin, at, dialect)
            for cell in cells[starts[count] : used]:
                if text[cell.begin - 1] == _QUOTE:
                    cell.end = _unescape(text, cell.begin, cell.end)
        if filled:
            row = rows[count]
            row.begin, row.end, row.line, row.breaks, row.width = begin, at, line, lines - 1, width
            row.filled, row.stray, row.doubtful = filled, stray, alike and lines > 1
            count += 1
            starts[count] = used
        begin = at + 1 + (text[at] == _CR and text[at + 1] == _LF)
        line += lines
    return count, begin, line
