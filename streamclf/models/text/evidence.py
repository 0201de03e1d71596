"""What each member makes of a text. A word that has never been learned has no effect on any."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.hashing import mix
from streamclf.kernels import Table, inline, routine
from streamclf.models.text.lexicon import HEADER, PAIR, Lexicon, find
from streamclf.models.text.memory import (
    COPY,
    COUNTS,
    HARD,
    LINEAR,
    PRIOR,
    SIMILAR,
    WINDOW,
    Desk,
    Memory,
)

_ALPHA = 0.03  # Added to each count,
_POOLED = 0.01  # with this share of the word's count over all classes.
_HARD_ALPHA = 0.05
_HEADER_SHARE = 0.4
_NEAR = 0.4  # The similarity at which a text starts to be a copy.
_HUGE = 1e250
_PRODUCT, _HARD_PRODUCT, _LOG, _HARD_LOG, _SUM = range(5)


@inline
def word_key(token: int) -> int:
    """The tokeniser sets the lowest bit of a header's tokens."""
    return ((token >> 1) * 0x9E3779B1 << 2 | token & HEADER) & 0xFFFFFFFF


@inline
def pair_key(before: int, key: int) -> int:
    hashed = np.int64(mix(np.uint64(before << 32 | key)) >> np.uint64(34))
    return int(hashed << 2 | PAIR | key & HEADER)


@inline
def _note(entries: Table, desk: Desk, mask: int, count: int, key: int) -> tuple[int, bool]:
    """Add a feature unless the text has had it; returns their number, and whether it is known."""
    at = np.uint64(key * (mask + 1) >> 32)
    while desk.met[at] >= 0:
        feature = desk.features[np.uint64(desk.met[at])]
        if feature.key == key:
            return count, feature.known
        at = (at + np.uint64(1)) & np.uint64(mask)
    desk.met[at] = count
    feature, slot = desk.features[np.uint64(count)], find(entries, key)
    feature.slot, feature.key, feature.known = slot, key, entries[slot].seen > 0
    return count + 1, feature.known


@routine
def gather(entries: Table, tokens: NDArray[np.uint32], desk: Desk) -> int:
    """Fill `desk.features` and return their number.

    They are the different words, and the pairs of known words that have no known word between.
    """
    size = 16
    while size < 4 * len(tokens):
        size *= 2
    for at in range(size):
        desk.met[at] = -1
    count, before = np.int64(0), np.int64(-1)
    for token in tokens:
        key = word_key(np.int64(token))
        count, known = _note(entries, desk, size - 1, count, key)
        if known:
            if before >= 0:
                count, _ = _note(entries, desk, size - 1, count, pair_key(before, key))
            before = key
    return count


@inline
def damping(features: Any) -> float:
    """What a sum over so many features is divided by: they are far from independent."""
    return math.sqrt(features + 4.0)


@inline
def _add_up(lexicon: Lexicon, features: Table, desk: Desk, classes: int) -> None:
    """Fill `desk.sizes` and `desk.sums`. Multiplying spares a logarithm for each cell."""
    sums = desk.sums
    for kind in range(4):
        desk.sizes[0, kind] = desk.sizes[1, kind] = 0.0
    for part in range(2):
        for c in range(classes):
            for index in range(5):
                sums[part, c, index] = index < _LOG
    for feature in features:
        desk.sizes[np.uint64(feature.known), np.uint64(feature.key & (HEADER | PAIR))] += 1.0
        if not feature.known:
            continue
        entry, part = lexicon.entries[feature.slot], np.uint64(feature.key & HEADER)
        scale = 0.0 if feature.key & PAIR else 1.0 / (_ALPHA + _POOLED * entry.seen)
        for at in range(entry.first, entry.first + entry.size):
            cell = lexicon.cells[at]
            own = sums[part, cell.label]
            own[_PRODUCT] *= 1.0 + cell.count * scale
            own[_HARD_PRODUCT] *= 1.0 + cell.hard * (1.0 / _HARD_ALPHA)
            own[_SUM] += cell.weight
            if own[_PRODUCT] + own[_HARD_PRODUCT] > _HUGE:
                own[_LOG] += math.log(own[_PRODUCT])
                own[_HARD_LOG] += math.log(own[_HARD_PRODUCT])
                own[_PRODUCT] = own[_HARD_PRODUCT] = 1.0


@routine
def weigh(lexicon: Lexicon, memory: Memory, features: Table, desk: Desk, classes: int) -> None:
    """Fill `desk.evidence`, except for the members that `recall` speaks for."""
    _add_up(lexicon, features, desk, classes)
    evidence = desk.evidence
    for c in range(classes):
        for member in range(evidence.shape[1]):
            evidence[c, member] = 0.0
        evidence[c, PRIOR] = math.log(memory.examples[c] + 1.0)
        evidence[c, LINEAR] = memory.bias[c]
    for part in range(2):
        words = desk.sizes[1, part]
        known = words + desk.sizes[1, part + PAIR]
        if known == 0:
            continue
        smoothing = _ALPHA * (lexicon.vocabulary[part] + 1)
        for c in range(classes):
            smoothing += _POOLED * memory.words[c, part]
        hard_smoothing = _HARD_ALPHA * (lexicon.vocabulary[part] + lexicon.vocabulary[part + PAIR])
        share, scale = (_HEADER_SHARE if part else 1.0) / damping(words), 1.0 / damping(known)
        for c in range(classes):
            own = desk.sums[part, c]
            counts = own[_LOG] + math.log(own[_PRODUCT])
            counts -= words * math.log(memory.words[c, part] + smoothing)
            hard = own[_HARD_LOG] + math.log(own[_HARD_PRODUCT])
            hard -= known * math.log(memory.hard[c, part] + hard_smoothing)
            evidence[c, COUNTS] += counts * share
            evidence[c, HARD + 2 * part] = hard * scale
            evidence[c, LINEAR + 2 * part] += own[_SUM] * scale


@inline
def rarity(entry: Any) -> float:
    return 1.0 / max(float(entry.seen), 1.0)


@routine
def recall(entries: Table, memory: Memory, features: Table, desk: Desk) -> tuple[int, float]:
    """The most similar example's place in the window, or -1, and its similarity, from 0 to 1.

    Each feature votes, by its rarity, for the last example that had it. Adds the evidence.
    """
    votes, now = desk.votes, memory.clock[0].learned
    best, most, mass = -1, 0.0, 0.0
    for feature in features:
        if feature.known:
            entry = entries[feature.slot]
            mass += rarity(entry)
            if np.uint32(now - entry.last) < WINDOW:
                place = np.uint64(entry.last % WINDOW)
                votes[place] += rarity(entry)
                if votes[place] > most:
                    best, most = np.int64(place), votes[place]
    for feature in features:
        votes[np.uint64(entries[feature.slot].last % WINDOW)] = 0.0
    if best < 0 or memory.window[best].mass == 0:
        return -1, 0.0
    example = memory.window[best]
    # The halves keep a few common words from making two short texts copies.
    similarity = min(most / math.sqrt((mass + 0.5) * (example.mass + 0.5)), 1.0)
    desk.evidence[example.label, SIMILAR] = 4.0 * similarity
    desk.evidence[example.label, COPY] = 8.0 * max(similarity - _NEAR, 0.0) / (1.0 - _NEAR)
    return best, similarity
