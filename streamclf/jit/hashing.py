"""The hashes that name fields, categories, ids and words. Saved models depend on every bit."""

import numpy as np

from streamclf.jit import Bytes, inline

SEED = np.uint64(0xCBF29CE484222325)
_PRIME = np.uint64(0x100000001B3)
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
"""A key times this has well-spread top bits, which serve as an index (Fibonacci hashing)."""


@inline
def extend(state: np.uint64, byte: int) -> np.uint64:
    """Add one byte to an FNV-1a hash, which begins as `SEED`."""
    return (np.uint64(state) ^ np.uint64(byte)) * _PRIME


@inline
def digest(state: np.uint64, data: Bytes, begin: int, end: int) -> np.uint64:
    """Add to a hash each of `data[begin:end]`."""
    for at in range(begin, end):
        state = extend(state, data[at])
    return state


@inline
def mix(state: np.uint64) -> np.uint64:
    """Apply the SplitMix64 finaliser, after which any bits of a hash can serve as an index."""
    state = np.uint64(state)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
