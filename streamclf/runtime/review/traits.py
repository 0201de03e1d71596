"""An event as a set of traits, which are its tokens, categories and numbers, and their sketches."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.features import events
from streamclf.features.events import FEATURE, Events
from streamclf.jit import Floats, StructArray
from streamclf.jit.hashing import GOLDEN_RATIO


class Traits(msgspec.Struct, array_like=True):
    """What is compared of one event, as the bytes of its tokens and of its `FEATURE`s."""

    tokens: bytes
    features: bytes


def traits_of(held: Events) -> list[Traits]:
    spans = held.head[["first", "last", "first_token", "last_token", "vectors", "spelling"]]
    found = []
    for first, last, begin, end, vectors, spelling in spans.tolist():
        words_end = end - vectors - spelling
        tokens = held.tokens[begin : words_end if words_end > begin else end]
        found.append(Traits(tokens.tobytes(), held.features[first:last].tobytes()))
    return found


def token_sets(all_traits: Sequence[Traits]) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Give the different tokens of each event, and the event of each."""
    tokens, rows = _joined([each.tokens for each in all_traits], np.dtype(np.uint32))
    pairs = np.sort(rows << 32 | tokens)
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return (pairs & 0xFFFFFFFF).astype(np.uint64), pairs >> 32


def own_features(all_traits: Sequence[Traits]) -> tuple[StructArray, NDArray[np.int64]]:
    """Give the numbers and categories that came with the events, and the event of each."""
    features, rows = _joined([each.features for each in all_traits], FEATURE)
    own = features["key"] & events.TYPE_BITS <= events.CATEGORY
    return features[own], rows[own]


def _joined(pieces: list[bytes], dtype: np.dtype) -> tuple[StructArray, NDArray[np.int64]]:
    """Give the items of all the pieces, and the piece that each came from."""
    lengths = [len(piece) // dtype.itemsize for piece in pieces]
    return np.frombuffer(b"".join(pieces), dtype), np.repeat(np.arange(len(pieces)), lengths)


def sketch(
    traits: NDArray[np.uint64],
    rows: NDArray[np.int64],
    count: int,
    amounts: Floats | int = 1,
    bits: int = 8,
) -> NDArray[np.float32]:
    """Give a count sketch (Charikar et al. 2002) of `2**bits` numbers for each of `count` rows."""
    mixed = traits * GOLDEN_RATIO
    mixed = (mixed ^ mixed >> np.uint64(29)) * GOLDEN_RATIO
    hashes = (mixed >> np.uint64(63 - bits)).astype(np.int64)
    signed = (2 * (hashes & 1) - 1) * amounts
    sums = np.bincount(rows << bits | hashes >> 1, signed, count << bits)
    return sums.astype(np.float32).reshape(count, -1)
