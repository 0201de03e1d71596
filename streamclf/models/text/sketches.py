"""A recent text is remembered by a *sketch* of its words, so that an explanation can find its like.

This is one permutation hashing (Li, Owen and Zhang 2012): each word falls in one bin, which keeps
the greatest hash. Two texts agree in a bin about as often as they share a word.
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, inline, kernel

_BIN_BITS = 5
BINS = 1 << _BIN_BITS


@inline
def add_to_sketch(sketch: NDArray[np.uint16], key: int) -> None:
    """Add a word by its feature key. A bin that no word fell in stays zero."""
    at = np.uint64(key >> 32 - _BIN_BITS)
    sketch[at] = max(sketch[at], np.uint16(key >> 16 - _BIN_BITS) | np.uint16(1))


def sketch_distances(window: StructArray, keys: Ints) -> Floats:
    """Give the distance from the text with these words to each of a window of `RECENT_TEXT`.

    It is Jaccard's, with each word weighted by its rarity in the window, and 1 for an empty place.
    """
    own, sharing = np.zeros(BINS, np.uint16), np.zeros(BINS, np.int32)
    texts = _count_sharing(window, keys, own, sharing)
    rarities = (1024 * np.log1p(texts / (sharing + 1.0)) * (own > 0)).astype(np.int32)
    distances = np.ones(len(window))
    if total := int(rarities.sum()):
        # The rarity of a word that only the other text has is taken to be the mean.
        _measure(window, own, rarities, total, total / np.count_nonzero(own), distances)
    return distances


@kernel
def _count_sharing(
    window: StructArray, keys: Ints, own: NDArray[np.uint16], sharing: NDArray[np.int32]
) -> int:
    """Sketch a text, and count the texts that agree with it in each bin. Returns their total."""
    for key in keys:
        add_to_sketch(own, key)
    texts = 0
    for place in range(len(window)):
        if window[place].mass > 0:
            texts, sketch = texts + 1, window[place].sketch
            for at in range(BINS):
                sharing[at] += sketch[at] == own[at]
    return texts


@kernel
def _measure(
    window: StructArray,
    own: NDArray[np.uint16],
    rarities: NDArray[np.int32],
    total: int,
    usual_rarity: float,
    distances: Floats,
) -> None:
    for place in range(len(window)):
        if window[place].mass > 0:
            sketch, shared, others = window[place].sketch, 0, 0
            for at in range(BINS):
                shared += rarities[at] * (sketch[at] == own[at])
                others += (sketch[at] != 0) & (own[at] == 0)
            distances[place] = 1.0 - shared / (total + others * usual_rarity)
