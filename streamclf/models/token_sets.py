"""A text as a set of tokens, for the models that ignore repeats."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import routine
from streamclf.jit.hash_table import probe


class TokenSet(NamedTuple):
    """Reusable buffers for the distinct tokens of one text."""

    tokens: NDArray[np.uint32]  # in order of first appearance
    keys: NDArray[np.uint32]  # [slot]: the same tokens, as a hash table
    occupied: NDArray[np.bool_]  # [slot]


def new_token_set(capacity: int) -> TokenSet:
    """Make the buffers for a set of up to so many tokens."""
    slots = 4 * capacity  # This covers the first power of two that is twice the capacity.
    return TokenSet(
        np.empty(capacity, np.uint32), np.empty(slots, np.uint32), np.empty(slots, np.bool_)
    )


@routine
def fill_set(into: TokenSet, text: NDArray[np.uint32]) -> int:
    """Copy as many of a text's distinct tokens as fit, in order, and return how many."""
    size = 2
    while size < 2 * min(len(text), len(into.tokens)):
        size *= 2
    keys, occupied = into.keys[:size], into.occupied[:size]
    for at in range(size):
        occupied[at] = False
    count = 0
    for at in range(len(text)):
        token = text[at]
        slot = probe(keys, occupied, token, np.uint64(token & (size - 1)))
        if not occupied[slot] and count < len(into.tokens):
            keys[slot], occupied[slot], into.tokens[count] = token, True, token
            count += 1
    return count
