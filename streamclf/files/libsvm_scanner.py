"""This kernel turns lines of LIBSVM into cells: a label, columns, and the other pairs as a text."""

import math
from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.files.lines import TOO_LONG
from streamclf.jit import Bytes, Ints, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import extend
from streamclf.records.numbers.digits import POINT, read_digits
from streamclf.records.numbers.plain import read_plain_number

LIBSVM_ROW = struct_dtype(
    line=np.int64,  # how many lines came before it
    fault=np.uint8,  # zero, one of the two below, or a mark from `lines`
)
MALFORMED, TOO_MANY = 1, 2

DROPPED = -1
"""This is the place of a feature that is to be ignored."""

_UNLISTED, _LEAST_MARK = -2, TOO_LONG[0]
_LF, _CR, _SPACE, _HASH, _COLON = b"\n\r #:"
_QUERY, _NAN = (np.frombuffer(word, np.uint8) for word in (b"qid:", b"nan"))


class LibsvmColumns(NamedTuple):
    templates: StructArray  # a cell of zero for each column; then those of the pairs and the label
    indexes: Ints  # rising
    places: Ints  # [as in `indexes`]: the column, or `DROPPED`


@kernel
def scan_lines(
    text: Bytes,
    at: int,
    columns: LibsvmColumns,
    rows: StructArray,
    starts: Ints,
    cells: StructArray,
) -> tuple[int, int, int]:
    """Fill the last three from `text[at:]`, which is whole lines, until `rows` is full.

    Return the number of records, where reading stopped, and the number of lines before that.
    """
    count = line = starts[0] = 0
    while at < len(text) and count < len(rows):
        end, stop, mark = _line_end(text, at)
        begin = skip_spaces(text, at, stop)
        if begin < stop:
            fault, used = _read_record(text, begin, stop, columns, cells[starts[count] :])
            rows[count].line, rows[count].fault = line, mark or fault
            starts[count + 1] = starts[count] + (0 if mark else used)
            count += 1
        at = end + 1 + (text[end] == _CR and end + 1 < len(text) and text[end + 1] == _LF)
        line += 1
    return count, at, line


@inline
def _line_end(text: Bytes, at: int) -> tuple[int, int, int]:
    """Give where a line ends, where its comment begins if that is sooner, and any mark in it."""
    comment, mark = len(text), 0
    while text[np.uint64(at)] != _LF and text[np.uint64(at)] != _CR:
        byte = int64(text[np.uint64(at)])
        comment = at if byte == _HASH and at < comment else comment
        mark = byte if byte >= _LEAST_MARK else mark
        at += 1
    return at, min(comment, at), mark


@inline
def skip_spaces(text: Bytes, at: int, end: int) -> int:
    while at < end and text[np.uint64(at)] <= _SPACE:
        at += 1
    return at


@inline
def _item_end(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Give where the item at `at` ends, and where its last colon is, or -1."""
    colon = -1
    while at < end and text[np.uint64(at)] > _SPACE:
        colon = at if text[np.uint64(at)] == _COLON else colon
        at += 1
    return at, colon


@inline
def _spells(text: Bytes, begin: int, end: int, word: Bytes) -> bool:
    same = end - begin == len(word)
    for at in range(len(word) * same):
        same &= text[begin + at] | _SPACE == word[at]
    return bool(same)


@inline
def _find(indexes: Ints, index: int, guess: int) -> int:
    """Give the first of `indexes` that is not less than `index`. In a full row that is `guess`."""
    if guess < len(indexes) and indexes[guess] == index:
        return guess
    low, size = 0, len(indexes)
    while size:
        half = size // 2
        is_less = indexes[low + half] < index
        low, size = low + is_less * (half + 1), size - half - 1 if is_less else half
    return low


@inline
def _read_record(
    text: Bytes, at: int, stop: int, columns: LibsvmColumns, cells: StructArray
) -> tuple[int, int]:
    """Give a line's fault, and how many cells it has. Its other pairs move together, in place."""
    used = extend(cells, int64(0), columns.templates, int64(0), len(columns.templates) - 2)
    label, (label_end, colon) = at, _item_end(text, at, stop)
    label_end = label_end if colon < 0 else label
    first = at = kept = skip_spaces(text, label_end, stop)
    items, found = 0, -1
    while at < stop:
        end, colon = _item_end(text, at, stop)
        items += 1
        if items > limits.RECORD_ITEMS:
            return TOO_MANY, 0
        if not (items == 1 and _spells(text, at, colon + 1, _QUERY)):
            index = read_digits(text, at, colon)
            if index < 0:
                return MALFORMED, 0
            value = read_plain_number(text, colon + 1, end, False, POINT)
            if math.isnan(value) and not _spells(text, colon + 1, end, _NAN):
                return MALFORMED, 0
            found = _find(columns.indexes, index, found + 1)
            is_listed = found < len(columns.indexes) and columns.indexes[found] == index
            place = columns.places[found] if is_listed else _UNLISTED
            if place >= 0:
                cells[place].number = value
            elif place == _UNLISTED and abs(value) > 0:
                if kept > first:
                    text[kept - 1] = _SPACE
                kept = extend(text, kept, text, at, end) + 1
        at = skip_spaces(text, end, stop)
    for template, begin, end in (-2, first, kept - 1), (-1, label, label_end):
        if begin < end:
            cells[used] = columns.templates[template]
            cells[used].begin, cells[used].end = begin, end
            used += 1
    return 0, used
