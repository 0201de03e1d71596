"""A text as a set of tokens, for the models that ignore repeats."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import routine


class TokenSet(NamedTuple):
    """Scratch space."""

    tokens: NDArray[np.uint32]
    places: NDArray[np.int32]  # an open hash table of places in `tokens`


def token_set(most: int) -> TokenSet:
    return TokenSet(np.empty(most, np.uint32), np.empty(4 * most, np.int32))


@routine
def collect(into: TokenSet, text: NDArray[np.uint32]) -> int:
    """Copy as many of a text's different tokens as fit, in order, and return how many."""
    kept, places = into
    size = 2
    while size < 2 * min(len(text), len(kept)):
        size *= 2
    for slot in range(size):
        places[slot] = -1
    count = 0
    for at in range(len(text)):
        slot = text[at] & (size - 1)
        while places[slot] >= 0 and kept[places[slot]] != text[at]:
            slot = (slot + 1) & (size - 1)
        if places[slot] < 0 and count < len(kept):
            places[slot], kept[count] = count, text[at]
            count += 1
    return count
