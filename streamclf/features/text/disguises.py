"""These kernels find the plain word behind spaced letters, look-alikes, accents and digits.

Spaced letters are joined. The other disguises are also how real languages are written, so such a
word stays as it is, and its *readings* in plain letters count beside it.
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.features.text.folding import (
    DIGIT,
    GLYPH,
    LETTER,
    MARK,
    Chars,
    char_class,
    cluster_end,
    code_point,
)
from streamclf.features.text.lookalikes import LAST_POINT, LATIN
from streamclf.jit import inline, routine

Readings = NDArray[np.uint16]

SPACED, LOOKALIKES, DIGITS = range(3)
DISGUISES = "<spaced letters>", "<look-alike letters>", "<digits for letters>"
"""Each disguise is a token too, which explanations call by this name."""

LONGEST_READING = 24
"""A longer word is a code, and is not read."""
MOST_READINGS = 4
"""A word has so many when two of its characters could each be two letters."""

_SPACE, _UNDERSCORE = map(ord, " _")
_APOSTROPHE, _CURLY_APOSTROPHE = map(ord, "'\N{RIGHT SINGLE QUOTATION MARK}")
_SPACED_LETTERS = 4
"""Fewer single letters between spaces can be words, such as "u r a"."""
_END_OF_LATIN = 0x250
"""The letters below this are those of real languages, with their strokes and hooks."""
_SAMPLE = 400
"""So many characters decide a text's alphabet."""


@inline
def _is_single(chars: Chars, at: int) -> bool:
    """Say whether the word that starts here is one letter or digit."""
    if char_class(chars[at]) != LETTER and char_class(chars[at]) != DIGIT:
        return False
    following = chars[cluster_end(chars, at)]
    return bool(char_class(following) < GLYPH or code_point(following) == _UNDERSCORE)


@inline
def may_be_spaced(chars: Chars, at: int, end: int) -> bool:
    """Say whether the word here starts with a single letter, with another one after it."""
    second = chars[np.uint64(at + 1)]
    if char_class(second) == LETTER and code_point(second) != _UNDERSCORE:
        return False
    after = cluster_end(chars, at) + 1
    return after < end and _is_single(chars, at) and _is_single(chars, after)


@routine
def join_spaced(chars: Chars, begin: int, end: int, disguised: bool) -> bool:
    """Join the single letters from `begin` on, if they are a word, and say whether they were.

    The word is left at `begin`, and gaps take the place of its separators. A text that is already
    `disguised` in this way gets less benefit of the doubt.
    """
    stop = cluster_end(chars, begin)
    separator, singles, letters = chars[stop], 1, int(char_class(chars[begin]) == LETTER)
    while stop + 1 < end and chars[stop] == separator and _is_single(chars, stop + 1):
        singles, letters = singles + 1, letters + (char_class(chars[stop + 1]) == LETTER)
        stop = cluster_end(chars, stop + 1)
    point = code_point(separator)
    doubtful = point == _SPACE or point == _APOSTROPHE or point == _CURLY_APOSTROPHE or letters < 2
    if doubtful and not disguised and singles < _SPACED_LETTERS:
        return False
    kept = begin
    for at in range(begin, stop):
        char, chars[at] = chars[at], _SPACE
        if char != separator:
            chars[kept] = char
            kept += 1
    return True


@inline
def letter_for(readings: Readings, alphabet: int, char: int, choice: int) -> int:
    """Give the code point of the first or the second letter that a character can be, or zero."""
    return int(readings[alphabet, min(code_point(char), LAST_POINT), choice])


@inline
def _is_latin(char: int) -> bool:
    return code_point(char) < _END_OF_LATIN


@routine
def alphabet_of(readings: Readings, chars: Chars, length: int) -> int:
    """Give the alphabet in which most of a text's letters can be read; of several, one in use."""
    best, most = LATIN, 0
    for alphabet in range(len(readings)):
        readable, used = 0, False
        for char in chars[: min(length, _SAMPLE)]:
            letter = letter_for(readings, alphabet, char, 0) * (char_class(char) == LETTER)
            readable, used = readable + (letter > 0), used or letter == code_point(char)
        if 2 * readable + used > most:
            best, most = alphabet, 2 * readable + used
    return best


@routine
def read_word(
    readings: Readings, alphabet: int, word: Chars, variant: int, plain: Chars
) -> tuple[int, int]:
    """Write a word in `plain` letters. Give their number, and a bit for each disguise removed.

    The number is zero if the word has no such reading. The two bits of `variant` choose the
    letter for the first ambiguous character, and for those after it.
    """
    length = ambiguous = own = foreign = digits = 0
    for char in word:
        if char_class(char) == MARK:
            continue
        choice = 0
        if letter_for(readings, alphabet, char, 1):
            choice, ambiguous = variant >> min(ambiguous, 1) & 1, ambiguous + 1
        letter = letter_for(readings, alphabet, char, choice)
        if not letter or length == LONGEST_READING:
            return 0, 0
        plain[length] = LETTER << 24 | letter
        length += 1
        own += letter == code_point(char)
        digits += char_class(char) == DIGIT
        foreign += char_class(char) != DIGIT and _is_latin(char) != (alphabet == LATIN)
    if variant >> min(ambiguous, 2) or own == len(word):
        return 0, 0
    return length, (foreign > 0) << LOOKALIKES | (digits > 0) << DIGITS
