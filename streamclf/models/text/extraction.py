"""A text's features are its different words and pairs of words, each found in the feature table."""

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Ints, StructArray, inline, int64, routine
from streamclf.jit.hashing import mix
from streamclf.models.text.feature_table import (
    HEADER,
    PAIR,
    PAIRS,
    FeatureTable,
    find,
    prefetch_bucket,
    prefetch_entry,
)
from streamclf.models.text.text_state import TextBuffers

_VACANT = 0xFFFF  # In `TextBuffers.by_key`.
_LEAST_SLOTS, _SLOTS_A_FEATURE = 1024, 8  # Clearing slots costs less than a collision does.


@inline
def word_key(token: int) -> int:
    """Give a token's feature key. The tokeniser sets the lowest bit of a header's tokens."""
    return ((token >> 1) * 0x9E3779B1 << 2 | token & HEADER) & 0xFFFFFFFF


@inline
def pair_key(before: int, key: int) -> int:
    hashed = int64(mix(np.uint64(before << 32 | key)) >> np.uint64(34))
    return hashed << 2 | PAIR | key & HEADER


@inline
def _position(by_key: NDArray[np.uint16], features: StructArray, count: int, key: int) -> int:
    """Give a feature's position in `features`, which is `count` if the text has not had it yet.

    A vacant slot leads there too, so a repeat and a new feature take the same branches.
    """
    features[np.uint64(count)].key = key
    mask = np.uint64(len(by_key) - 1)
    slot = np.uint64(key >> 16) & mask
    while features[np.uint64(min(int64(by_key[slot]), count))].key != key:
        slot = slot + np.uint64(1) & mask
    by_key[slot] = position = min(int64(by_key[slot]), count)
    return position


@inline
def _look_up(table: FeatureTable, features: StructArray, sizes: Ints, kind: int) -> None:
    """Find and count the words or the pairs. No entry is read until all have been asked for."""
    for at in range(len(features)):
        features[at].place = find(table, int64(features[at].key))
        prefetch_entry(table, int64(features[at].place))
    known = headers = known_headers = 0
    for at in range(len(features)):
        is_known, in_header = table.entries[features[at].place].seen > 0, features[at].key & HEADER
        features[at].place *= is_known
        known, headers = known + is_known, headers + in_header
        known_headers += in_header * is_known
    sizes[1, kind], sizes[1, kind + HEADER] = known - known_headers, known_headers
    sizes[0, kind + HEADER] = headers - known_headers
    sizes[0, kind] = len(features) - headers - sizes[1, kind]


@routine
def extract_features(table: FeatureTable, tokens: NDArray[np.uint32], buffers: TextBuffers) -> int:
    """Fill the buffers' `features`, `positions` and `sizes`, and return the number of features.

    A pair is two known words that have no known word between.
    """
    features, size, count = buffers.features, _LEAST_SLOTS, int64(0)
    wanted = _SLOTS_A_FEATURE * (len(tokens) + min(len(tokens), PAIRS))
    while size < min(wanted, len(buffers.by_key)):
        size *= 2
    by_key = buffers.by_key[:size]
    for at in range(size):
        by_key[at] = _VACANT
    for at in range(len(tokens)):
        key = word_key(int64(tokens[at]))
        prefetch_bucket(table, key)
        buffers.positions[at] = position = _position(by_key, features, count, key)
        count += position == count
    words, before = count, int64(-1)
    _look_up(table, features[:words], buffers.sizes, 0)
    for at in range(len(tokens)):
        word = features[buffers.positions[at]]
        if count - words == PAIRS:
            break
        if word.place:
            if before >= 0:
                key = pair_key(before, int64(word.key))
                prefetch_bucket(table, key)
                count += _position(by_key, features, count, key) == count
            before = int64(word.key)
    _look_up(table, features[words:count], buffers.sizes, PAIR)
    return count
