"""These kernels read rows of sparse ARFF, such as `{3 0.5, 17 'a b'}`, and write their pairs."""

import numpy as np

from streamclf import limits
from streamclf.files.libsvm_scanner import MALFORMED, TOO_MANY, skip_spaces
from streamclf.jit import Bytes, Ints, Struct, StructArray, inline, kernel, struct_dtype
from streamclf.jit.arrays import extend
from streamclf.jit.hashing import SEED, digest
from streamclf.records.numbers.digits import POINT, read_digits
from streamclf.records.numbers.plain import read_plain_number

ARFF_ENTRY = struct_dtype(
    row=np.int64,
    attribute=np.int64,
    begin=np.int64,  # its value, without quotes and escapes, is text[begin:end]; empty for `?`
    end=np.int64,
    hashed=np.uint64,  # the `field_key` of that
    number=np.float64,  # or NaN
)

_SPACE, _COMMA, _COLON, _OPEN, _CLOSE, _COMMENT, _UNKNOWN, _ESCAPE = b" ,:{}%?\\"
_SINGLE, _DOUBLE, _ONE, _N, _R, _T = b"'\"1nrt"


@kernel
def scan_rows(text: Bytes, bounds: Ints, entries: StructArray, faults: Bytes) -> int:
    """List the entries of the lines `text[bounds[r]:bounds[r + 1] - 1]`, and return their number.

    A line that has a fault gives none. Values are unescaped in place.
    """
    count = 0
    for row in range(len(faults)):
        faults[row], found = _scan_row(text, bounds[row], bounds[row + 1] - 1, entries[count:])
        for entry in entries[count : count + found]:
            entry.row = row
        count += found
    return count


@inline
def _scan_row(text: Bytes, at: int, end: int, entries: StructArray) -> tuple[int, int]:
    if at == end or text[at] != _OPEN:
        return MALFORMED, 0
    count, at = 0, skip_spaces(text, at + 1, end)
    while at < end and text[at] != _CLOSE:
        if count == limits.RECORD_ITEMS:
            return TOO_MANY, 0
        index_end = _bare_end(text, at, end)
        index, at = read_digits(text, at, index_end), skip_spaces(text, index_end, end)
        if index < 0 or _bare_end(text, at, min(at + 1, end)) == at:
            return MALFORMED, 0
        entries[count].attribute = index
        at = skip_spaces(text, _read_value(text, at, end, entries[count]), end)
        count, at = count + 1, skip_spaces(text, at + (text[at] == _COMMA), end)
    return (0, count) if at < end and _ends_well(text, at + 1, end) else (MALFORMED, 0)


@inline
def _bare_end(text: Bytes, at: int, end: int) -> int:
    while at < end and text[at] > _SPACE and text[at] not in (_COMMA, _OPEN, _CLOSE):
        at += 1
    return at


@inline
def _closing_quote(text: Bytes, begin: int, end: int) -> int:
    """Give where the quote at `begin` is closed; or `end` if it is not, or is no quote."""
    at = begin + 1 if text[begin] in (_SINGLE, _DOUBLE) else end
    while at < end and text[at] != text[begin]:
        at += 1 + (text[at] == _ESCAPE)
    return min(at, end)


@inline
def _read_value(text: Bytes, at: int, end: int, entry: Struct) -> int:
    """Fill in the value that begins at `at`, and return where it ends."""
    closing = _closing_quote(text, at, end)
    if closing < end:
        begin, stop, after = at + 1, _unescape(text, at + 1, closing), closing + 1
    else:
        begin, after = at, _bare_end(text, at, end)
        stop = begin if after == at + 1 and text[at] == _UNKNOWN else after
    entry.begin, entry.end = begin, stop
    entry.number = read_plain_number(text, begin, stop, False, POINT)
    entry.hashed = digest(SEED, text, begin, stop)
    return after


@inline
def _unescape(text: Bytes, at: int, end: int) -> int:
    """Do in place what `arff_header.unquoted` does, and return the new end."""
    kept = at
    while at < end:
        is_escaped = text[at] == _ESCAPE
        byte = text[at + is_escaped]
        text[kept] = _SPACE if is_escaped and byte in (_N, _R, _T) else byte
        kept, at = kept + 1, at + 1 + is_escaped
    return kept


@inline
def _ends_well(text: Bytes, at: int, end: int) -> bool:
    """After the closing brace, a row may have its weight in braces, and a comment."""
    while at < end and (text[at] <= _SPACE or text[at] == _COMMA):
        at += 1
    if at < end and text[at] == _OPEN:
        while at < end and text[at] != _CLOSE:
            at += 1
        at = skip_spaces(text, at + 1, end)
    return bool(at == end or (at < end and text[at] == _COMMENT))


@kernel
def write_pairs(
    text: Bytes, at: int, entries: StructArray, names: Ints, cells: StructArray
) -> None:
    """Write "name:value " for each entry, from `text[at]` on, and point its row's cell there.

    Attribute `a` has the name `text[names[a]:names[a + 1]]`. One is written as 1, however
    a nominal attribute spells it.
    """
    for entry in entries:
        cell = cells[entry.row]
        cell.begin = cell.begin if cell.begin < cell.end else at
        at = extend(text, at, text, names[entry.attribute], names[entry.attribute + 1])
        text[at], text[at + 1] = _COLON, _ONE
        at = at + 2 if entry.number == 1 else extend(text, at + 1, text, entry.begin, entry.end)
        cell.end, text[at] = at, _SPACE
        at += 1
