"""The scanner splits folded characters into tokens, and hashes each together with its field.

This is the hashing trick (Weinberger et al. 2009), so no table of words is kept.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features.text.folding import (
    CURRENCY,
    DIGIT,
    GAP,
    GLYPH,
    LETTER,
    MARK,
    Chars,
    FoldingTable,
    char_class,
    code_point,
    fold,
)
from streamclf.jit import Bytes, Ints, Struct, StructArray, inline, kernel, struct_dtype
from streamclf.jit.hashing import extend, mix

TEXT_SPAN = struct_dtype(
    key=np.uint64,  # of its field
    begin=np.int32,  # it is text[begin:end]
    end=np.int32,
    row=np.int32,  # of its record
    kind=np.int16,  # the number of its field's kind, as in `roles.DECLARATION`
    headers=np.bool_,  # it is lines of "name:value", whose words count apart for each name
)
"""A span is one text of one record."""

WORD, SIGN, BIGRAM, SHAPE, PREFIX, DOMAIN, PRICE = range(7)
"""These are the forms of token. Plain ones are words and, in a script without spaces, bigrams.

Rich ones add signs, the shapes of numbers and words joined by a dot, and have the lowest bit set if
they come from a header. None is part of a word, or padding with unknown words could add evidence.
"""

TOKEN_SOURCE = struct_dtype(
    form=np.int32,
    begin=np.int32,  # the token came from chars[begin:end]
    end=np.int32,
    line=np.int32,  # where its header starts, if it is in one
)

_PLAIN, _RICH, _RICH_HEADER = range(3)
"""These are the styles in which a line can be scanned."""
_MAX_TOKENS = limits.TOKENS
_LONGEST_SHAPE = 20
"""All numbers of so many digits or more have one shape."""
_PHONE_DIGITS, _PREFIX_DIGITS = 5, 2
"""A number of the first length may be a telephone's, and its prefix has the second."""
_DOT, _COLON, _NEWLINE = map(ord, ".:\n")


class TokenBuffers(NamedTuple):
    """This is what `scan` writes."""

    starts: Ints  # row `r` has tokens[starts[r]:starts[r + 1]]
    tokens: NDArray[np.uint32]
    chars: Chars  # the latest span, folded
    sources: StructArray  # a `TOKEN_SOURCE` for each token, or empty if none is wanted


@inline
def _hash(seed: np.uint64, chars: Chars, begin: int, end: int) -> np.uint64:
    for at in range(begin, end):
        seed = extend(seed, chars[np.uint64(at)])
    return seed


@inline
def _emit(out: TokenBuffers, count: int, state: np.uint64, form: int, begin: int, end: int) -> int:
    """Append the token of `chars[begin:end]`, whose hash is `state`, and return the count."""
    out.tokens[np.uint64(count)] = mix(state + np.uint64(form)) >> np.uint64(32)
    if len(out.sources):
        source = out.sources[count]
        source.form, source.begin, source.end = form, begin, end
    return count + 1


@inline
def _cluster_end(chars: Chars, at: int) -> int:
    """Give the end of the character here, together with its combining marks."""
    at += 1
    while char_class(chars[at]) == MARK:
        at += 1
    return at


@inline
def _emit_number(out: TokenBuffers, count: int, seed: np.uint64, begin: int, end: int) -> int:
    """Numbers seldom recur, but their lengths, dialling prefixes and currencies do."""
    chars = out.chars
    shape = extend(seed, min(end - begin, _LONGEST_SHAPE))
    count = _emit(out, count, shape, SHAPE, begin, end)
    if end - begin >= _PHONE_DIGITS:
        prefix = _hash(shape, chars, begin, begin + _PREFIX_DIGITS)
        count = _emit(out, count, prefix, PREFIX, begin, end)
    if begin > 0 and char_class(chars[begin - 1]) == CURRENCY:
        count = _emit(out, count, extend(shape, chars[begin - 1]), PRICE, begin - 1, end)
    return count


@inline
def _emit_glyph(out: TokenBuffers, count: int, seed: np.uint64, begin: int, end: int) -> int:
    count = _emit(out, count, _hash(seed, out.chars, begin, end), WORD, begin, end)
    if char_class(out.chars[end]) == GLYPH:
        end = _cluster_end(out.chars, end)
        count = _emit(out, count, _hash(seed, out.chars, begin, end), BIGRAM, begin, end)
    return count


@inline
def _hash_word(seed: np.uint64, chars: Chars, at: int) -> tuple[np.uint64, int, bool]:
    """Give the hash and the end of the word that starts here, and whether it is all digits."""
    numeric = True
    while char_class(chars[np.uint64(at)]) >= LETTER:
        seed = extend(seed, chars[np.uint64(at)])
        numeric &= char_class(chars[np.uint64(at)]) == DIGIT
        at += 1
    return seed, at, numeric


@inline
def _scan_line(
    out: TokenBuffers, count: int, limit: int, seed: np.uint64, at: int, end: int, style: int
) -> int:
    """Append the tokens of `chars[at:end]` until there are `limit`, and return the count."""
    chars = out.chars
    last_begin = last_end = -2
    while at < end and count < limit:
        begin, first = at, char_class(chars[np.uint64(at)])
        if first >= LETTER:
            state, at, numeric = _hash_word(seed, chars, at)
            count = _emit(out, count, state, WORD, begin, at)
            if style != _PLAIN and numeric:
                count = _emit_number(out, count, seed, begin, at)
            if style != _PLAIN and last_end == begin - 1 and code_point(chars[last_end]) == _DOT:
                joined = _hash(seed, chars, last_begin, at)
                count = _emit(out, count, joined, DOMAIN, last_begin, at)
            last_begin, last_end = begin, at
        elif first == GLYPH:
            at = _cluster_end(chars, at)
            count = _emit_glyph(out, count, seed, begin, at)
        else:
            at += 1
            if first != GAP and style == _RICH:  # In a header, signs are only syntax.
                count = _emit(out, count, extend(seed, chars[begin]), SIGN, begin, at)
    return min(count, limit)


@inline
def _find(chars: Chars, at: int, end: int, wanted: int) -> int:
    while at < end and code_point(chars[np.uint64(at)]) != wanted:
        at += 1
    return at


@inline
def _header_end(chars: Chars, at: int, length: int) -> int:
    """A line that starts with white space continues the header above it."""
    end = _find(chars, at, length, _NEWLINE)
    while end + 1 < length and char_class(chars[end + 1]) == GAP:
        end = _find(chars, end + 1, length, _NEWLINE)
    return end


@inline
def _scan_span(
    out: TokenBuffers, count: int, limit: int, span: Struct, length: int, rich: bool
) -> int:
    """Append the tokens of a folded span. One that is not headers is a single line."""
    style = _PLAIN if not rich else _RICH_HEADER if span.headers else _RICH
    line = 0
    while line < length:
        seed, begin, end, before = span.key, line, length, count
        if span.headers:
            end = _header_end(out.chars, line, length)
            begin = _find(out.chars, line, end, _COLON)
            seed = _hash(seed, out.chars, line, begin + 1)
        count = _scan_line(out, count, limit, mix(seed), begin, end, style)
        for token in range(before, count if rich else before):
            out.tokens[token] = out.tokens[token] & ~1 | span.headers
        for token in range(before, min(count, len(out.sources))):
            out.sources[token].line = line
        line = end + 1
    return count


@kernel
def scan(
    table: FoldingTable, text: Bytes, spans: StructArray, rich: bool, out: TokenBuffers
) -> bool:
    """Fill `out`. Return False if that has to be done again, once new scripts are loaded."""
    count, row, complete = 0, 0, True
    out.starts[0] = 0
    for span in spans:
        while row < span.row:
            row += 1
            out.starts[row] = count
        length = fold(table, text, span.begin, span.end, out.chars)
        complete &= length >= 0
        count = _scan_span(out, count, out.starts[row] + _MAX_TOKENS, span, length, rich)
    for later in range(row + 1, len(out.starts)):
        out.starts[later] = count
    return complete
