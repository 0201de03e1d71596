"""What a string is: missing, a category or a text."""

import unicodedata

import numpy as np

from streamclf.jit import Bytes, inline, int64, routine
from streamclf.jit.hashing import SEED, digest, extend, mix
from streamclf.records.batch import trim as trim

MISSING = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)",
           "none", "\\n", "?", ".", "-", "--", "\u2013", "\u2014", "#null!", "#div/0!", "#value!",
           "#num!", "#ref!")  # fmt: skip
CATEGORY_BYTES = 80

SHORT, PHRASE, PROSE = 0, 1, 2
_LONGEST_MISSING = max(len(word.encode()) for word in MISSING)
_PACKED = np.array([int.from_bytes(word.encode()) for word in MISSING])
_SPACE = 32


def _folded(code: int) -> tuple[int, int]:
    """A character as a small letter and its accent, or zero."""
    letter, *marks = map(ord, unicodedata.normalize("NFKD", chr(code).lower()))
    return (letter, marks[0] if marks else 0) if len(marks) < 2 else (code, 0)


_FOLDED = np.array(list(map(_folded, range(0x800))), np.int16)  # One or two bytes in UTF-8.


@inline
def _lower(byte: int) -> int:
    return byte + 32 if 65 <= byte <= 90 else byte


@routine
def is_missing(text: Bytes, begin: int, end: int) -> bool:
    if end - begin > _LONGEST_MISSING:
        return False
    packed, found = 0, False
    for at in range(begin, end):
        packed = packed << 8 | _lower(text[at])
    for spelling in _PACKED:
        found |= spelling == packed
    return found


@routine
def _long_hash(text: Bytes) -> np.uint64:
    state, whole = SEED, len(text) // 8 * 8
    for eight_bytes in text[:whole].view(np.uint64):
        state = mix(state ^ eight_bytes)
    return digest(state, text, whole, len(text))


@routine
def folded_hash(text: Bytes, begin: int, end: int) -> np.uint64:
    """The hash of a string. A short one's is blind to the width of spaces, to how accents are
    composed, and to the case of Latin, Greek and Cyrillic letters."""
    if end - begin > CATEGORY_BYTES:
        return _long_hash(text[begin:end])
    state, at, before = SEED, begin, 0
    while at < end:
        code, accent = _lower(int64(text[at])), 0
        if code >> 5 == 0b110 and at + 1 < end:
            at += 1
            index = (code & 31) << 6 | text[at] & 63
            code, accent = _FOLDED[index, 0], _FOLDED[index, 1]
        if code != _SPACE or before != _SPACE:
            state = extend(state, code)
        state = extend(state, accent) if accent else state
        at, before = at + 1, code
    return state


@routine
def wordiness(text: Bytes, begin: int, end: int) -> int:
    """`PROSE` is always a text; a `PHRASE` or a `SHORT` string is whatever its field usually holds.

    Only words that start with a letter count, so that a date is short however it is spelled. In
    the scripts written without spaces, two characters make a word.
    """
    if end - begin > CATEGORY_BYTES:
        return PROSE
    halves, after_space = 0, True
    for at in range(begin, end):
        byte = _lower(text[at])
        thai_to_khmer = at + 1 < end and 0xE0B8 <= byte << 8 | text[at + 1] <= 0xE19F
        if 0xE3 <= byte <= 0xE9 or thai_to_khmer:
            halves += 1
        elif after_space and (97 <= byte <= 122 or byte >= 0xC3):
            halves += 2
        after_space = byte <= 32
    return PROSE if halves >= 12 else PHRASE if halves >= 6 else SHORT
