"""Whether a string is missing, a number, a category or a text; and the codes of categories."""

import math
import unicodedata

import numpy as np

from streamclf.features import events, roles
from streamclf.jit import Bytes, inline, int64, routine
from streamclf.jit.hashing import SEED, digest, extend, mix
from streamclf.records.numbers.digits import POINT, read_number

MISSING = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)",
           "none", "\\n", "?", ".", "-", "--", "\u2013", "\u2014", "#null!", "#div/0!", "#value!",
           "#num!", "#ref!")  # fmt: skip
"""In any case, these strings mean that there is no value. None may be longer than seven bytes."""

CATEGORY_BYTES = 80
"""A longer string is a text, unless its field is declared categorical. Codes depend on this."""

MAX_TEXT_VOTES = 8
"""A field's votes stay within this either way, so that only its recent strings count."""
SURE_TEXT_VOTES = 4
"""In a field with this many votes, even a number is a text, such as the reply "645"."""

# These are the lengths of a string. Each is also the lead that it takes in its field's votes.
_SHORT, _PHRASE, _PROSE = 0, 1, 2
_PHRASE_WORDS, _PROSE_WORDS = 3, 6

_LONGEST_MISSING = max(len(word.encode()) for word in MISSING)
_PACKED_MISSING = np.array([int.from_bytes(word.encode()) for word in MISSING])
_SPACE, _MINUS, _CAPITAL_A, _CAPITAL_Z, _SMALL_A, _SMALL_Z = b" -AZaz"
_INF = int.from_bytes(b"inf")


def _letter_and_accent(code: int) -> tuple[int, int]:
    """Give a character as a small letter and its accent, which is zero if it has none."""
    letter, *marks = map(ord, unicodedata.normalize("NFKD", chr(code).lower()))
    return (letter, marks[0] if marks else 0) if len(marks) < 2 else (code, 0)


_FOLDED = np.array(list(map(_letter_and_accent, range(0x800))), np.int16)
"""This covers the characters that take one or two bytes in UTF-8."""


@inline
def _lower(byte: int) -> int:
    return byte + (_SMALL_A - _CAPITAL_A) if _CAPITAL_A <= byte <= _CAPITAL_Z else byte


@routine
def _is_missing(text: Bytes, begin: int, end: int) -> bool:
    if end - begin > _LONGEST_MISSING:
        return False
    packed, found = 0, False
    for at in range(begin, end):
        packed = packed << 8 | _lower(text[at])
    for missing in _PACKED_MISSING:
        found |= missing == packed
    return found


@inline
def _is_infinity(text: Bytes, begin: int, end: int) -> bool:
    """Tell whether a string is "inf" or "-inf", which a declared number takes as missing."""
    at = begin + (text[begin] == _MINUS)
    if end - at != 3:
        return False
    return (_lower(text[at]) << 16 | _lower(text[at + 1]) << 8 | _lower(text[at + 2])) == _INF


@routine
def _length_in_words(text: Bytes, begin: int, end: int) -> int:
    """Give `_SHORT`, `_PHRASE` or `_PROSE`.

    Only words that start with a letter count, so that a date is short however it is spelled. In
    the scripts written without spaces, two characters make a word.
    """
    if end - begin > CATEGORY_BYTES:
        return _PROSE
    halves, after_space = 0, True
    for at in range(begin, end):
        byte = _lower(text[at])
        # These are ranges of the first bytes of a character in UTF-8.
        kana_or_han = 0xE3 <= byte <= 0xE9
        thai_to_khmer = at + 1 < end and 0xE0B8 <= byte << 8 | text[at + 1] <= 0xE19F
        if kana_or_han or thai_to_khmer:
            halves += 1
        elif after_space and (_SMALL_A <= byte <= _SMALL_Z or byte >= 0xC3):
            halves += 2
        after_space = byte <= _SPACE or (byte == 0xA0 and text[at - 1] == 0xC2)  # Or no-break.
        if halves >= 2 * _PROSE_WORDS:
            return _PROSE
    return _PHRASE if halves >= 2 * _PHRASE_WORDS else _SHORT


@routine
def _long_hash(text: Bytes) -> np.uint64:
    state, whole = SEED, len(text) // 8 * 8
    for eight_bytes in text[:whole].view(np.uint64):
        state = mix(state ^ eight_bytes)
    return digest(state, text, whole, len(text))


@routine
def string_hash(text: Bytes, begin: int, end: int) -> np.uint64:
    """Hash a string.

    The hash of one that can be a category is blind to the width of spaces, to how accents are
    composed, and to the case of Latin, Greek and Cyrillic letters.
    """
    if end - begin > CATEGORY_BYTES:
        return _long_hash(text[begin:end])
    state, at, before = SEED, begin, 0
    while at < end:
        code = _lower(int64(text[np.uint64(at)]))
        if code >> 5 == 0b110 and at + 1 < end:
            at += 1
            index = (code & 31) << 6 | text[at] & 63
            code, accent = _FOLDED[index, 0], _FOLDED[index, 1]
            state = state if code == before == _SPACE else extend(state, code)
            state = extend(state, accent) if accent else state
        elif code != _SPACE or before != _SPACE:
            state = extend(state, code)
        at, before = at + 1, code
    return state


@inline
def number_hash(number: float) -> np.uint64:
    """Give a number's bits, which are the same for 0.0 and -0.0."""
    return np.float64(number + 0.0).view(np.uint64)


@routine
def category_code(field: np.uint64, value_hash: np.uint64) -> float:
    """Give the code of a field's value. It has 52 bits, so a float holds it exactly."""
    return float(mix(field ^ mix(value_hash)) >> np.uint64(12))


@routine
def read_string(
    text: Bytes, begin: int, end: int, field: np.uint64, role: int, text_votes: int
) -> tuple[np.uint64, float, int]:
    """Give the type and the value of a trimmed string, and its vote on whether its field is text.

    The value is NaN if it is missing, and an infinite category if it should have been a number.
    """
    if begin == end:
        return events.NUMBER, math.nan, 0
    if role == roles.TEXT:
        return events.TEXT, 0.0, 0
    number = read_number(text, begin, end, role != roles.NUMERIC, POINT)
    if not math.isnan(number):
        return events.NUMBER, number, 0
    if role != roles.CATEGORICAL and _is_missing(text, begin, end):
        return events.NUMBER, math.nan, 0
    if role == roles.NUMERIC:
        return events.CATEGORY, math.nan if _is_infinity(text, begin, end) else math.inf, 0
    vote = 0
    if role == roles.INFERRED:
        length = _length_in_words(text, begin, end)
        vote = -1 if length == _SHORT else 1
        if length == _PROSE or text_votes + length > 0:
            return events.TEXT, 0.0, vote
    return events.CATEGORY, category_code(field, string_hash(text, begin, end)), vote
