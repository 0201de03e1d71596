"""Folding gives one form to every way of writing the same text: Unicode's NFKD, without case.

A folded character is a code point with its class in the top byte. The table behind them is filled
as characters turn up, since all of Unicode would take seconds.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.features.text.lookalikes import READINGS, load_lookalikes
from streamclf.jit import Bytes, inline, routine

Chars = NDArray[np.uint32]

GAP, SYMBOL, CURRENCY, GLYPH, LETTER, DIGIT, MARK = range(7)
"""These are the classes of character. Those from `LETTER` on make up words.

A glyph is a letter of a script whose words are not set apart by spaces.
"""

MAX_GROWTH = 2
"""A byte can become so many folded characters at most."""

_MAX_PARTS = 4
"""A character that would fold into more than this is a word or a phrase, and is left whole."""
_CODE_POINTS = 0x110000
# Characters are recognised by these parts of their Unicode names.
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "BOPOMOFO", "HANGUL", "YI ", "THAI",
             "LAO ", "KHMER", "MYANMAR", "TIBETAN", "TAI ", "JAVANESE", "BALINESE")  # fmt: skip
_INVISIBLE = re.compile("VARIATION SELECTOR|GRAPHEME JOINER|FILLER|VOWEL INHERENT|TATWEEL")


class FoldingTable(NamedTuple):
    """This holds the folded form of each code point that has been loaded."""

    folds: Chars  # [code point, up to _MAX_PARTS folded characters, then zeros]
    loaded: NDArray[np.bool_]  # by code point
    wanted: NDArray[np.bool_]  # those that `fold` has met since the last loading
    readings: NDArray[np.uint16]  # as `lookalikes.READINGS`; complete once any is loaded


@lru_cache(256)  # All Hangul is made of a few dozen parts.
def _class_of(char: str) -> int:
    category, name = unicodedata.category(char), unicodedata.name(char, "")
    # Decomposed, a Hangul syllable is a first consonant and the parts that hang on it.
    if category[0] == "M" or name.startswith(("HANGUL JUNGSEONG", "HANGUL JONGSEONG")):
        return MARK
    if category == "Nd":
        return DIGIT
    if category[0] in "LN" or char == "_":
        return GLYPH if name.startswith(_UNSPACED) else LETTER
    if category == "Sc":
        return CURRENCY
    return SYMBOL if category[0] in "PS" else GAP


def _folded(char: str) -> list[int]:
    name = unicodedata.name(char, "")
    if unicodedata.category(char) == "Cf" or _INVISIBLE.search(name):
        return []
    if char.isdecimal():
        char = str(int(char))
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", char).casefold())
    if len(parts) > _MAX_PARTS:
        parts = char
    return [_class_of(part) << 24 | (ord(part) or ord(" ")) for part in parts]


def _fill(table: FoldingTable, points: Iterable[int]) -> None:
    for point in points:
        parts = _folded(chr(point))
        table.folds[point, : len(parts)] = parts
        table.loaded[point], table.wanted[point] = True, False


def load_wanted(table: FoldingTable) -> None:
    """Fill in the characters that `fold` has asked for."""
    load_lookalikes()
    _fill(table, np.flatnonzero(table.wanted).tolist())


FOLDING = FoldingTable(
    np.zeros((_CODE_POINTS, _MAX_PARTS), np.uint32),
    np.zeros(_CODE_POINTS, np.bool_),
    np.zeros(_CODE_POINTS, np.bool_),
    READINGS,
)
_fill(FOLDING, range(0x80))


def readable(chars: Chars) -> str:
    """Give folded characters as a string, with their accents composed."""
    text = "".join(chr(char & 0xFFFFFF) for char in chars.tolist())
    return unicodedata.normalize("NFC", " ".join(text.split()))


@inline
def char_class(char: int) -> int:
    return char >> 24


@inline
def code_point(char: int) -> int:
    return char & 0xFFFFFF


@inline
def cluster_end(chars: Chars, at: int) -> int:
    """Give the end of the character here, together with its combining marks."""
    at += 1
    while char_class(chars[at]) == MARK:
        at += 1
    return at


@inline
def _decode(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Give a code point and its length. A byte that is not UTF-8 stands for itself."""
    lead = int(text[at])
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if lead < 0xC2 or lead > 0xF4 or at + length > end:
        return lead, 1
    point = lead & (0x7F >> length)
    for offset in range(1, length):
        if text[at + offset] & 0xC0 != 0x80:
            return lead, 1
        point = point << 6 | text[at + offset] & 0x3F
    return (point, length) if point < _CODE_POINTS else (lead, 1)


@routine
def fold(table: FoldingTable, text: Bytes, begin: int, end: int, chars: Chars) -> int:
    """Fold `text[begin:end]` into `chars`, followed by a gap.

    Return the count of characters, or -1 if the text has one that has not been loaded.
    """
    folds = table.folds
    count, at, complete = 0, begin, True
    while at < end:
        byte = text[np.uint64(at)]  # Unsigned, to spare the test for a negative index.
        if byte < 0x80:
            chars[np.uint64(count)] = folds[byte, 0]
            count += 1
            at += 1
            continue
        point, length = _decode(text, at, end)
        at += length
        if not table.loaded[point]:
            table.wanted[point] = True
            complete = False
        for part in range(_MAX_PARTS):
            if folds[point, part] == 0:
                break
            chars[count] = folds[point, part]
            count += 1
    chars[count] = 0
    return count if complete else -1
