"""Folded characters to hashed tokens."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features.text.letters import (
    CURRENCY,
    DIGIT,
    GAP,
    GLYPH,
    LETTER,
    MARK,
    Alphabet,
    Chars,
    code,
    fold,
    kind,
)
from streamclf.jit import Bytes, Ints, Struct, StructArray, inline, kernel, struct_dtype
from streamclf.jit.hashing import extend, mix

PIECE = struct_dtype(key=np.uint64, begin=np.int32, end=np.int32, row=np.int32, headers=np.bool_)
"""A text, or with `headers` lines of "name:value", whose words count apart for each name."""

WORD, SIGN, BIGRAM, SHAPE, PREFIX, DOMAIN, PRICE = range(7)
"""The forms of token. Plain ones are words and, in a script without spaces, bigrams of glyphs.

Rich ones add signs, the shapes of numbers and words joined by a dot, and have the lowest bit set if
they come from a header. None is part of a word, or padding with unknown words could add evidence.
"""

PLACE = struct_dtype(form=np.int32, begin=np.int32, end=np.int32, line=np.int32)
"""The folded characters that a token came from, and where its header's line starts."""

_PLAIN, _RICH, _RICH_HEADER = range(3)
_TOKENS = limits.TOKENS
_DOT, _COLON, _NEWLINE = map(ord, ".:\n")


class Sheet(NamedTuple):
    """What `scan` writes. `chars` and `places` describe the last piece only."""

    starts: Ints
    tokens: NDArray[np.uint32]
    chars: Chars
    places: StructArray


@inline
def _hash(seed: np.uint64, chars: Chars, begin: int, end: int) -> np.uint64:
    for at in range(begin, end):
        seed = extend(seed, chars[np.uint64(at)])
    return seed


@inline
def _emit(sheet: Sheet, count: int, state: np.uint64, form: int, begin: int, end: int) -> int:
    sheet.tokens[np.uint64(count)] = mix(state + np.uint64(form)) >> np.uint64(32)
    if len(sheet.places):
        place = sheet.places[count]
        place.form, place.begin, place.end = form, begin, end
    return count + 1


@inline
def _cluster_end(chars: Chars, at: int) -> int:
    at += 1
    while kind(chars[at]) == MARK:
        at += 1
    return at


@inline
def _number(sheet: Sheet, count: int, seed: np.uint64, begin: int, end: int) -> int:
    """Numbers seldom recur, but their lengths, dialling prefixes and currencies do."""
    chars = sheet.chars
    shape = extend(seed, min(end - begin, 20))
    count = _emit(sheet, count, shape, SHAPE, begin, end)
    if end - begin >= 5:
        count = _emit(sheet, count, _hash(shape, chars, begin, begin + 2), PREFIX, begin, end)
    if begin > 0 and kind(chars[begin - 1]) == CURRENCY:
        count = _emit(sheet, count, extend(shape, chars[begin - 1]), PRICE, begin - 1, end)
    return count


@inline
def _glyph(sheet: Sheet, count: int, seed: np.uint64, begin: int, end: int) -> int:
    count = _emit(sheet, count, _hash(seed, sheet.chars, begin, end), WORD, begin, end)
    if kind(sheet.chars[end]) == GLYPH:
        end = _cluster_end(sheet.chars, end)
        count = _emit(sheet, count, _hash(seed, sheet.chars, begin, end), BIGRAM, begin, end)
    return count


@inline
def _word(seed: np.uint64, chars: Chars, at: int) -> tuple[np.uint64, int, bool]:
    """The hash and the end of the word that starts here, and whether it is all digits."""
    numeric = True
    while kind(chars[np.uint64(at)]) >= LETTER:
        seed = extend(seed, chars[np.uint64(at)])
        numeric &= kind(chars[np.uint64(at)]) == DIGIT
        at += 1
    return seed, at, numeric


@inline
def _tokens(
    sheet: Sheet, count: int, limit: int, seed: np.uint64, at: int, end: int, style: int
) -> int:
    chars = sheet.chars
    last_begin = last_end = -2
    while at < end and count < limit:
        begin, first = at, kind(chars[np.uint64(at)])
        if first >= LETTER:
            state, at, numeric = _word(seed, chars, at)
            count = _emit(sheet, count, state, WORD, begin, at)
            if style != _PLAIN and numeric:
                count = _number(sheet, count, seed, begin, at)
            if style != _PLAIN and last_end == begin - 1 and code(chars[last_end]) == _DOT:
                joined = _hash(seed, chars, last_begin, at)
                count = _emit(sheet, count, joined, DOMAIN, last_begin, at)
            last_begin, last_end = begin, at
        elif first == GLYPH:
            at = _cluster_end(chars, at)
            count = _glyph(sheet, count, seed, begin, at)
        else:
            at += 1
            if first != GAP and style == _RICH:  # In a header, signs are only syntax.
                count = _emit(sheet, count, extend(seed, chars[begin]), SIGN, begin, at)
    return min(count, limit)


@inline
def _find(chars: Chars, at: int, end: int, wanted: int) -> int:
    while at < end and code(chars[np.uint64(at)]) != wanted:
        at += 1
    return at


@inline
def _header_end(chars: Chars, at: int, length: int) -> int:
    """A line that starts with white space continues the header above it."""
    end = _find(chars, at, length, _NEWLINE)
    while end + 1 < length and kind(chars[end + 1]) == GAP:
        end = _find(chars, end + 1, length, _NEWLINE)
    return end


@inline
def _piece(sheet: Sheet, count: int, limit: int, piece: Struct, length: int, rich: bool) -> int:
    style = _PLAIN if not rich else _RICH_HEADER if piece.headers else _RICH
    line = 0
    while line < length:
        seed, begin, end, before = piece.key, line, length, count
        if piece.headers:
            end = _header_end(sheet.chars, line, length)
            begin = _find(sheet.chars, line, end, _COLON)
            seed = _hash(seed, sheet.chars, line, begin + 1)
        count = _tokens(sheet, count, limit, mix(seed), begin, end, style)
        for token in range(before, count if rich else before):
            sheet.tokens[token] = sheet.tokens[token] & ~1 | piece.headers
        for token in range(before, min(count, len(sheet.places))):
            sheet.places[token].line = line
        line = end + 1
    return count


@kernel
def scan(alphabet: Alphabet, text: Bytes, pieces: StructArray, rich: bool, sheet: Sheet) -> bool:
    """Fill `sheet`. Returns False if that has to be done again, once new scripts are loaded."""
    count, row, complete = 0, 0, True
    sheet.starts[0] = 0
    for piece in pieces:
        while row < piece.row:
            row += 1
            sheet.starts[row] = count
        length = fold(alphabet, text, piece.begin, piece.end, sheet.chars)
        complete &= length >= 0
        count = _piece(sheet, count, sheet.starts[row] + _TOKENS, piece, length, rich)
    for later in range(row + 1, len(sheet.starts)):
        sheet.starts[later] = count
    return complete
