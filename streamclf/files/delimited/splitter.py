"""This kernel splits delimited text into cells, as RFC 4180 has it.

The CSV libraries of this speed give no line numbers, and let a stray quote swallow the rows that
follow. Here a quote opens a value only if another properly closes it.
"""

from typing import NamedTuple

import numpy as np

from streamclf.jit import (
    Bytes,
    Ints,
    Struct,
    StructArray,
    inline,
    int64,
    kernel,
    routine,
    struct_dtype,
)
from streamclf.jit.bits import trailing_zeros
from streamclf.jit.simd_bytes import SCAN_BYTES, places_of
from streamclf.records.numbers.plain import UNREAD, read_short_number

CSV_ROW = struct_dtype(
    begin=np.int64,  # where the record starts in the text
    end=np.int64,  # where its line end is
    line=np.int64,  # its first line
    breaks=np.int64,  # the line breaks inside its quoted values
    width=np.int64,  # its values
    filled=np.int64,  # its values, less the empty ones at the end
    stray=np.bool_,  # it has an opening quote that nothing closes
    doubtful=np.bool_,  # it has several lines, and each could be a record by itself
)

PADDING = np.zeros(SCAN_BYTES, np.uint8)
"""This follows the text, so that a vector load near its end stays in bounds."""
_LF, _CR, _SPACE, _QUOTE = b'\n\r "'
_RUN_OF_NUMBERS, _WORTH_A_RUN = 2, 8
"""After so many numbers in a row more are expected, if so many columns are left."""

# How a value is quoted. The faulty ways are negative, so that neither is a place in the text.
_OPEN = -2  # Its quote is still open where the text ends.
_STRAY = -1  # The next lone quote is not at the end of a value.
_BARE = 0
_QUOTED = 1


class Dialect(NamedTuple):
    """A dialect says how a file's rows are written."""

    separator: int
    quotes: bool
    """A quote can open a value. Otherwise it is a character like any other."""
    width: int
    """The header has this many columns."""
    point: int
    """This is the decimal mark."""


class SplitBuffers(NamedTuple):
    """`split` fills these. Record `r` is `rows[r]`, with `cells[starts[r]:starts[r + 1]]`."""

    rows: StructArray
    starts: Ints
    cells: StructArray


@inline
def _first_stop(
    text: Bytes, window: int, stops: np.uint64, byte: int
) -> tuple[int, int, np.uint64]:
    """Take the first of `stops`: a bit for each `byte` or line end in the text from `window` on.

    Return its place, and the window and stops that are left. The text ends with a line end.
    """
    while not stops:
        window += SCAN_BYTES
        stops = places_of(text, window, byte, _LF, _CR)
    return window + int64(trailing_zeros(stops)), window, stops & (stops - np.uint64(1))


@inline
def _next_stop(text: Bytes, at: int, byte: int) -> int:
    """Find the next `byte` or line end."""
    return _first_stop(text, at - SCAN_BYTES, np.uint64(0), byte)[0]


@routine
def _closing_quote(text: Bytes, at: int, end: int, separator: int) -> int:
    """Find where the value at `at` closes. Return `end` if not yet, and `_STRAY` if it cannot."""
    while at < end:
        at = _next_stop(text, at, int64(_QUOTE))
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
    """Count a record's lines, and say whether each has the separators of a whole row."""
    lines, separators, rowlike = 0, 0, dialect.width > 1
    while at <= end:
        at = _next_stop(text, at, dialect.separator)
        if text[at] == dialect.separator:
            separators += 1
        elif text[at] == _CR or text[at - 1] != _CR:
            rowlike &= separators == dialect.width - 1
            lines, separators = lines + 1, 0
        at += 1
    return lines, rowlike


@routine
def _unescape(text: Bytes, begin: int, end: int) -> int:
    """Turn each doubled quote into one, in place, and return the new end."""
    while begin < end and text[begin] != _QUOTE:
        begin = _next_stop(text, begin + 1, int64(_QUOTE))
    kept = at = min(begin, end)
    while at < end:
        text[kept] = text[at]
        kept += 1
        at += 2 if text[at] == _QUOTE else 1
    return kept


@inline
def _scan_value(text: Bytes, at: int, end: int, dialect: Dialect) -> tuple[int, int, int, int]:
    """Return the span of the value at `at`, the separator or line end after it, and its quoting."""
    while text[np.uint64(at)] == _SPACE:
        at += 1
    first, last, quoting = at, at, _BARE
    if text[np.uint64(at)] == _QUOTE and dialect.quotes:
        last = _closing_quote(text, at + 1, end, dialect.separator)
        quoting = _OPEN if last == end else _STRAY if last == _STRAY else _QUOTED
        if quoting == _QUOTED:
            first, at = at + 1, last
    at = _next_stop(text, at, dialect.separator)
    if quoting != _QUOTED:
        last = at
        while last > first and text[np.uint64(last - 1)] <= _SPACE:
            last -= 1
        # A quote with no partner in its value is a slip of the hand, not part of the text.
        if quoting != _BARE and _closing_quote(text, first + 1, last, dialect.separator) == last:
            first += 1
    return first, last, at, quoting


@inline
def _fill_cell(cell: Struct, text: Bytes, first: int, last: int, point: int) -> bool:
    """Give a cell its value, and say whether it is still `UNREAD`."""
    cell.begin, cell.end = first, last
    if cell.number != UNREAD:
        return False
    is_short, number = read_short_number(text, first, last, point)
    if is_short:
        cell.number, cell.end = number, first
    return not is_short


@routine
def _take_numbers(
    text: Bytes, at: int, dialect: Dialect, columns: StructArray, cells: StructArray
) -> tuple[int, int]:
    """Fill cells for as long as a short number and a separator follow the separator at `at`.

    This is the fast path, which takes nearly every value of a numeric table. Return how many it
    took, and the place of the separator after the last.
    """
    window, stops = at + 1 - SCAN_BYTES, np.uint64(0)
    for index in range(np.uint64(len(columns))):
        last, window, stops = _first_stop(text, window, stops, dialect.separator)
        if text[np.uint64(last)] != dialect.separator or columns[index].number != UNREAD:
            return int64(index), at
        is_short, number = read_short_number(text, at + 1, last, dialect.point)
        if not is_short:
            return int64(index), at
        cells[index] = columns[index]
        cell = cells[index]
        cell.number, cell.begin, cell.end, at = number, at + 1, at + 1, last
    return len(columns), at


@kernel
def split(
    text: Bytes,
    begin: int,
    final: bool,
    dialect: Dialect,
    columns: StructArray,
    buffers: SplitBuffers,
) -> tuple[int, int, int, bool]:
    """Fill `buffers`, until they are full, from `text[begin:]`: whole lines and then `PADDING`.

    Each cell starts as a copy of its column's; nameless columns and empty values get none. Short
    numbers are read on the way, and doubled quotes are unescaped in place. Unless the text is
    `final`, a record whose quote is still open is left. Return the number of records, where reading
    stopped, the number of lines before that, and whether any cell may still be `UNREAD`.
    """
    rows, starts, cells = buffers
    end = len(text) - len(PADDING)
    count, line, unread = 0, 0, False
    while begin < end and count < len(rows):
        at, used, width, filled, stray, quoted = begin - 1, starts[count], 0, 0, False, False
        window, stops, numbers = begin - SCAN_BYTES, np.uint64(0), 0
        while width == 0 or text[np.uint64(at)] == dialect.separator:
            if numbers == _RUN_OF_NUMBERS and width + _WORTH_A_RUN <= len(columns):
                taken, at = _take_numbers(text, at, dialect, columns[width:], cells[used:])
                width, filled, used, numbers = width + taken, filled + taken, used + taken, 0
                window, stops = at + 1 - SCAN_BYTES, np.uint64(0)
            first = at + 1
            at, window, stops = _first_stop(text, window, stops, dialect.separator)
            last = at
            # Most values have no quote or white space at either end, and need no closer look.
            if text[np.uint64(first)] <= _QUOTE or text[np.uint64(last - 1)] <= _SPACE:
                first, last, at, quoting = _scan_value(text, first, end, dialect)
                if quoting == _OPEN and not final:
                    return count, begin, line, unread
                quoted |= quoting == _QUOTED
                stray |= quoting < _BARE
                window, stops = at + 1 - SCAN_BYTES, np.uint64(0)
            width += 1
            if last > first:
                filled = width
                if width <= len(columns) and columns[np.uint64(width - 1)].name_end:
                    cell = cells[np.uint64(used)]
                    cells[np.uint64(used)] = columns[np.uint64(width - 1)]
                    unread |= _fill_cell(cell, text, first, last, dialect.point)
                    used += 1
                    numbers = numbers + 1 if cell.begin == cell.end else 0
        lines, rowlike = 1, False
        if quoted:
            lines, rowlike = _count_lines(text, begin, at, dialect)
            for cell in cells[starts[count] : used]:
                if text[cell.begin - 1] == _QUOTE:
                    cell.end = _unescape(text, cell.begin, cell.end)
        if filled:
            row = rows[count]
            row.begin, row.end, row.line, row.breaks, row.width = begin, at, line, lines - 1, width
            row.filled, row.stray, row.doubtful = filled, stray, rowlike and lines > 1
            count += 1
            starts[count] = used
        begin = at + 1 + (text[at] == _CR and text[at + 1] == _LF)
        line += lines
    return count, begin, line, unread
