"""The scanner splits folded characters into tokens, and hashes each together with its field.

This is the hashing trick (Weinberger et al. 2009), so no table of words is kept.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features.text import disguises, spelling
from streamclf.features.text.folding import (
    CURRENCY,
    DIGIT,
    GAP,
    GLYPH,
    LETTER,
    Chars,
    FoldingTable,
    char_class,
    cluster_end,
    code_point,
    fold,
)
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

PLAIN, RICH, UNMASKED = range(3)
"""These are the styles of token, each of which adds to the one before.

Plain tokens are words and, in a script without spaces, bigrams. Rich ones add signs, the shapes of
numbers and words joined by a dot. Unmasked ones see through `disguises`.
"""

IN_HEADER, IS_WORD = 1, 1 << 31
"""Unless it is plain, a token has these bits if it is in a header, and if it is a word."""

WORD, SIGN, BIGRAM, SHAPE, PREFIX, DOMAIN, PRICE, DISGUISE, READING = range(9)
"""These are the forms of token. A reading is hashed as the word that it spells."""

TOKEN_SOURCE = struct_dtype(
    form=np.int32,
    begin=np.int32,  # the token came from chars[begin:end]
    end=np.int32,  # for a disguise `begin` is its number, and for a reading `end` is its length
    line=np.int32,  # where its header starts, if it is in one
)

SPAN_SCAN = struct_dtype(
    length=np.int64,  # of the folded span
    alphabet=np.int64,  # that of the span, or -1 until a word needs it
    disguises=np.int64,  # a bit for each that the span has had
)

_MAX_TOKENS = limits.TOKENS
_LONGEST_SHAPE = 20
"""All numbers of so many digits or more have one shape."""
_PHONE_DIGITS, _PREFIX_DIGITS = 5, 2
"""A number of the first length may be a telephone's, and its prefix has the second."""
_NOT_PLAIN = ~(LETTER << 24 | 0x7F)
"""A word that has any of these bits is more than letters of ASCII."""
_SPACED, _DISGUISES = 1 << disguises.SPACED, len(disguises.DISGUISES)
_DOT, _COLON, _NEWLINE = map(ord, ".:\n")


class TokenBuffers(NamedTuple):
    """This is what `scan` writes."""

    starts: Ints  # row `r` has tokens[starts[r]:starts[r + 1]]
    tokens: NDArray[np.uint32]
    chars: Chars  # the latest span, folded
    sources: StructArray  # a `TOKEN_SOURCE` for each token, or empty if none is wanted
    plain: Chars  # [token, letter]: each reading, or only the latest if no source is wanted
    scan: StructArray  # one `SPAN_SCAN`
    codes: Bytes  # the `spelling` of the current row
    spelled: Bytes  # see `tokenise`; empty for no spelling
    hash_bits: np.uint32  # those of a token that are its hash


@inline
def _hash(seed: np.uint64, chars: Chars, begin: int, end: int) -> np.uint64:
    for at in range(begin, end):
        seed = extend(seed, chars[np.uint64(at)])
    return seed


@inline
def _emit(out: TokenBuffers, count: int, state: np.uint64, form: int, begin: int, end: int) -> int:
    """Append the token of `chars[begin:end]`, whose hash is `state`, and return the count."""
    out.tokens[np.uint64(count)] = mix(state + np.uint64(form)) >> np.uint64(32) & out.hash_bits
    if len(out.sources):
        source = out.sources[count]
        source.form, source.begin, source.end = form, begin, end
    return count + 1


@inline
def _mark_as_word(out: TokenBuffers, count: int) -> None:
    out.tokens[np.uint64(count - 1)] |= IS_WORD & ~out.hash_bits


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
    _mark_as_word(out, count)
    if char_class(out.chars[end]) == GLYPH:
        end = cluster_end(out.chars, end)
        count = _emit(out, count, _hash(seed, out.chars, begin, end), BIGRAM, begin, end)
    return count


@routine
def _emit_readings(
    table: FoldingTable, out: TokenBuffers, count: int, seed: np.uint64, begin: int, end: int
) -> int:
    """Append the plain words that `chars[begin:end]` could stand for."""
    scan, word = out.scan[0], out.chars[begin:end]
    if scan.alphabet < 0:
        scan.alphabet = disguises.alphabet_of(table.readings, out.chars, scan.length)
    for variant in range(disguises.MOST_READINGS):
        plain = out.plain[min(count, len(out.plain) - 1)]
        length, found = disguises.read_word(table.readings, scan.alphabet, word, variant, plain)
        if not length:
            break
        count = _emit(out, count, _hash(seed, plain, int64(0), length), int64(WORD), begin, length)
        if len(out.sources):
            out.sources[count - 1].form = READING
        scan.disguises |= found
    return count


@inline
def _hash_word(seed: np.uint64, chars: Chars, at: int) -> tuple[np.uint64, int, int, int]:
    """Give the hash and the end of the word here, and the bits that all and any of it have."""
    every, some = -1, 0
    while char_class(chars[np.uint64(at)]) >= LETTER:
        char = chars[np.uint64(at)]
        seed, every, some = extend(seed, char), every & char, some | char
        at += 1
    return seed, at, every, some


@inline
def _scan_line(
    table: FoldingTable,
    out: TokenBuffers,
    count: int,
    limit: int,
    seed: np.uint64,
    at: int,
    end: int,
    style: int,
    in_header: bool,
) -> int:
    """Append the tokens of `chars[at:end]` until there are `limit`, and return the count."""
    chars, scan = out.chars, out.scan[0]
    unmasks = style == UNMASKED and not in_header
    last_begin = last_end = -2
    while at < end and count < limit:
        begin, first = at, char_class(chars[np.uint64(at)])
        if first >= LETTER:
            if unmasks and disguises.may_be_spaced(chars, at, end):
                spaced = disguises.join_spaced(chars, at, end, scan.disguises & _SPACED != 0)
                scan.disguises |= _SPACED * spaced
            state, at, every, some = _hash_word(seed, chars, at)
            count = _emit(out, count, state, WORD, begin, at)
            if char_class(every) != DIGIT:
                _mark_as_word(out, count)
                if unmasks and some & _NOT_PLAIN:
                    count = _emit_readings(table, out, count, seed, begin, at)
            elif style != PLAIN:
                count = _emit_number(out, count, seed, begin, at)
            if style != PLAIN and last_end == begin - 1 and code_point(chars[last_end]) == _DOT:
                joined = _hash(seed, chars, last_begin, at)
                count = _emit(out, count, joined, DOMAIN, last_begin, at)
            last_begin, last_end = begin, at
            at += char_class(chars[np.uint64(at)]) == GAP  # Most words have one after them.
        elif first == GLYPH:
            at = cluster_end(chars, at)
            count = _emit_glyph(out, count, seed, begin, at)
        else:
            at += 1
            if first != GAP and style != PLAIN and not in_header:  # There, signs are only syntax.
                count = _emit(out, count, extend(seed, chars[begin]), SIGN, begin, at)
    for disguise in range(_DISGUISES if scan.disguises else 0):
        if scan.disguises >> disguise & 1:
            count = _emit(out, count, extend(seed, disguise), DISGUISE, disguise, disguise)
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
    table: FoldingTable, out: TokenBuffers, count: int, limit: int, span: Struct, style: int
) -> int:
    """Append the tokens of a folded span. One that is not headers is a single line."""
    line, length = 0, out.scan[0].length
    while line < length:
        seed, begin, end, before = span.key, line, length, count
        if span.headers:
            end = _header_end(out.chars, line, length)
            begin = _find(out.chars, line, end, _COLON)
            seed = _hash(seed, out.chars, line, begin + 1)
        count = _scan_line(table, out, count, limit, mix(seed), begin, end, style, span.headers)
        for token in range(before, count if span.headers and style != PLAIN else before):
            out.tokens[token] |= IN_HEADER
        for token in range(before, min(count, len(out.sources))):
            out.sources[token].line = line
        line = end + 1
    return count


@kernel
def scan(
    table: FoldingTable, text: Bytes, spans: StructArray, style: int, out: TokenBuffers, first: int
) -> int:
    """Fill `out` from the row `first` on. Return the row that has a new character, or the end."""
    count, index, current = out.starts[first], 0, out.scan[0]
    while index < len(spans) and spans[index].row < first:
        index += 1
    for row in range(first, len(out.starts) - 1):
        limit, codes, spells = count + _MAX_TOKENS, int64(0), len(out.spelled) > 0
        spells = spells and out.spelled[row] > 0
        while index < len(spans) and spans[index].row == row:
            span, index = spans[index], index + 1
            current.length = fold(table, text, span.begin, span.end, out.chars)
            if current.length < 0:
                for later in spans[index:]:  # Their new characters are loaded at the same time.
                    fold(table, text, later.begin, later.end, out.chars)
                return row
            current.alphabet, current.disguises = -1, 0
            count = _scan_span(table, out, count, limit, span, style)
            spells &= not (span.headers and current.length)  # A mail has words enough.
            if spells:
                codes = spelling.spell(table.readings, out.chars, current.length, out.codes, codes)
        if len(out.spelled):
            codes *= spells and count > out.starts[row]
            out.spelled[row] = spelling.pack(out.codes, codes, out.tokens[count:], limit - count)
            count += out.spelled[row]
        out.starts[row + 1] = count
    return len(out.starts) - 1
