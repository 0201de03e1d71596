"""The spelling of a text is what a model needs to find its character n-grams.

It has a byte for each of the first characters, which is zero between words. Look-alikes have the
code of their Latin letter. It travels behind the tokens, four bytes to one.
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.features.text.disguises import Readings, letter_for
from streamclf.features.text.folding import GLYPH, Chars, char_class, code_point
from streamclf.features.text.lookalikes import LATIN
from streamclf.jit import Bytes, inline, int64

CODES = 256
"""A longer text has enough whole words to go by."""


@inline
def spell(readings: Readings, chars: Chars, length: int, codes: Bytes, count: int) -> int:
    """Append a text and a gap to the first `count` codes, as far as they fit; return the count."""
    length, bits = min(length + 1, CODES - count), 0
    for at in range(np.uint64(max(length, 0))):  # This is all that ASCII needs, and it vectorises.
        bits |= chars[at]
        codes[np.uint64(count) + at] = chars[at] * (char_class(chars[at]) >= GLYPH)
    for at in range(length if code_point(bits) >= 0x80 else 0):
        kind, point = char_class(chars[at]), code_point(chars[at])
        if point >= 0x80:
            point = letter_for(readings, int64(LATIN), chars[at], int64(0)) or point | 0x80
            codes[count + at] = point * (kind >= GLYPH)
    return count + length


@inline
def pack(codes: Bytes, count: int, tokens: NDArray[np.uint32], room: int) -> int:
    """Write the first `count` codes to at most `room` tokens, and return how many they took."""
    size = min((count + 3) // 4, room)
    for at in range(count, 4 * size):
        codes[at] = 0
    packed = codes.view(np.uint32)
    for at in range(np.uint64(size)):
        tokens[at] = packed[at]
    return size
