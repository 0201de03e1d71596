"""The letters that each character can pass for, in the Latin, Cyrillic and Greek alphabets.

They come from Unicode's confusables (Technical Standard 39), from the names of decorated Latin
letters, and from the digits that people write for letters.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from string import ascii_letters, ascii_lowercase

import numpy as np

LATIN, CYRILLIC, GREEK = range(3)
ALPHABETS = (
    ascii_lowercase,
    "".join(map(chr, range(0x430, 0x460))),
    "".join(map(chr, range(0x3B1, 0x3CA))),
)
"""These are the small letters of each alphabet."""

LAST_POINT = 0xFFFF
"""This is no character, and stands for all those above it."""

READINGS = np.zeros((len(ALPHABETS), LAST_POINT + 1, 2), np.uint16)
"""By alphabet and folded code point, these are the likelier letter and another, or zeros."""

_DIGITS = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b",
           "9": "g"}  # fmt: skip
_DECORATED = re.compile(r"LATIN (?:SMALL )?LETTER (?:SMALL CAPITAL )?([A-Z])(?: WITH .*)?")
_LATIN_BLOCKS = range(0xC0, 0x2B0), range(0x1D00, 0x1DC0), range(0xA720, 0xA800)


def _enter(alphabet: int, char: str, letters: str) -> None:
    for place, letter in enumerate(letters[:2]):
        READINGS[alphabet, ord(char), place] = ord(letter)


def _latin_letters() -> dict[str, str]:
    """Give the Latin letters that each folded character resembles, as a small one or a capital."""
    from confusable_homoglyphs.confusables import confusables_data  # It parses 900 kB of JSON.

    found: defaultdict[str, str] = defaultdict(str)
    for letter in ascii_letters:
        for entry in confusables_data.get(letter, ()):
            char = entry["c"].strip("\N{LEFT-TO-RIGHT MARK}").casefold()
            if len(char) == 1 and 0x80 <= ord(char) < LAST_POINT:
                found[char] += "il" if letter == "l" else letter.lower()  # Unicode has I as l.
    for char in (chr(point) for block in _LATIN_BLOCKS for point in block):
        if decorated := _DECORATED.fullmatch(unicodedata.name(char, "")):
            found[char] = decorated[1].lower()
    return {char: "".join(dict.fromkeys(letters)) for char, letters in found.items()}


@cache
def load_lookalikes() -> None:
    """Complete `READINGS`, which until then serves only for texts in ASCII."""
    latin = _latin_letters()
    for char, letters in latin.items():
        _enter(LATIN, char, letters)
    latin |= _DIGITS | {letter: letter for letter in ascii_lowercase}
    for alphabet in CYRILLIC, GREEK:
        twins: defaultdict[str, str] = defaultdict(str)
        for own in ALPHABETS[alphabet]:
            for letter in latin.get(own, ""):
                twins[letter] += own
        for char, letters in latin.items():
            _enter(alphabet, char, twins[letters[0]])
        for own in ALPHABETS[alphabet]:
            READINGS[alphabet, ord(own)] = ord(own), 0


for _char, _letters in (_DIGITS | {letter: letter for letter in ascii_lowercase}).items():
    _enter(LATIN, _char, _letters)
