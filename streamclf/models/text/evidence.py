"""What each member makes of a text. A word that has never been learned has no effect on any."""

import math

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Struct, StructArray, inline, int64, routine
from streamclf.jit.hashing import mix
from streamclf.jit.prefetch import prefetch
from streamclf.models.text.lexicon import HEADER, PAIR, Lexicon, find, home
from streamclf.models.text.memory import (
    COPY,
    COUNTS,
    HARD,
    LINEAR,
    PAIRS,
    PRIOR,
    SIMILAR,
    WINDOW,
    Desk,
    Memory,
)

_ALPHA = 0.03  # Added to each count,
_POOLED = 0.01  # with this share of the word's count over all classes.
_HARD_ALPHA = 0.03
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
    hashed = int64(mix(np.uint64(before << 32 | key)) >> np.uint64(34))
    return hashed << 2 | PAIR | key & HEADER


@inline
def _note(desk: Desk, mask: int, count: int, key: int) -> int:
    """A feature's place in `desk.features`, which is `count` if the text has not had it yet."""
    at = np.uint64(key * (mask + 1) >> 32)
    while desk.met[at] >= 0 and desk.features[np.uint64(desk.met[at])].key != key:
        at = (at + np.uint64(1)) & np.uint64(mask)
    if desk.met[at] < 0:
        desk.met[at] = count
        desk.features[np.uint64(count)].key = key
    return int64(desk.met[at])


@inline
def _look_up(lexicon: Lexicon, feature: Struct) -> None:
    feature.slot = find(lexicon.entries, feature.key)
    feature.known = lexicon.entries[feature.slot].seen > 0
    prefetch(lexicon.cells, lexicon.entries[feature.slot].first)


@routine
def gather(lexicon: Lexicon, tokens: NDArray[np.uint32], desk: Desk) -> int:
    """Fill `desk.features` and return their number.

    They are the different words, and the pairs of known words that have no known word between.
    """
    entries, size, count = lexicon.entries, 16, int64(0)
    while size < 3 * (len(tokens) + min(len(tokens), PAIRS)):
        size *= 2
    for at in range(size):
        desk.met[at] = -1
    for at in range(len(tokens)):
        key = word_key(int64(tokens[at]))
        prefetch(entries, home(entries, key))
        desk.places[at] = _note(desk, size - 1, count, key)
        count += desk.places[at] == count
    words, before = count, int64(-1)
    for at in range(words):
        _look_up(lexicon, desk.features[at])
    for at in range(len(tokens)):
        word = desk.features[desk.places[at]]
        if count - words == PAIRS:
            break
        if word.known:
            if before >= 0:
                key = pair_key(before, int64(word.key))
                prefetch(entries, home(entries, key))
                count += _note(desk, size - 1, count, key) == count
            before = int64(word.key)
    for at in range(words, count):
        _look_up(lexicon, desk.features[np.uint64(at)])
    return count


@inline
def damping(features: float) -> float:
    """What a sum over so many features is divided by: they are far from independent."""
    return math.sqrt(features + 4.0)


@inline
def _add_cell(sums: Floats, part: np.uint64, cell: Struct, scale: float) -> None:
    """Multiplying spares a logarithm for each cell."""
    c = cell.label
    product = sums[part, c, _PRODUCT] * (1.0 + cell.count * scale)
    hard = sums[part, c, _HARD_PRODUCT] * (1.0 + cell.hard * (1.0 / _HARD_ALPHA))
    if product + hard > _HUGE:
        sums[part, c, _LOG] += math.log(product)
        sums[part, c, _HARD_LOG] += math.log(hard)
        product = hard = 1.0
    sums[part, c, _PRODUCT], sums[part, c, _HARD_PRODUCT] = product, hard
    sums[part, c, _SUM] += cell.weight


@inline
def _add_up(lexicon: Lexicon, features: StructArray, desk: Desk, classes: int) -> None:
    """Fill `desk.sizes` and `desk.sums`."""
    for kind in range(4):
        desk.sizes[0, kind] = desk.sizes[1, kind] = 0
    for part in range(2):
        for c in range(classes):
            for index in range(5):
                desk.sums[part, c, index] = index < _LOG
    for index in range(len(features)):
        key, entry = features[index].key, lexicon.entries[features[index].slot]
        desk.sizes[np.uint64(features[index].known), np.uint64(key & (HEADER | PAIR))] += 1
        scale = 0.0 if key & PAIR else 1.0 / (_ALPHA + _POOLED * entry.seen)
        # Two cells at a time, so that with two classes the processor can foresee every branch.
        at, end = (
            np.uint64(entry.first),
            np.uint64(entry.first + entry.size * features[index].known),
        )
        while at < end:
            _add_cell(desk.sums, np.uint64(key & HEADER), lexicon.cells[at], scale)
            _add_cell(desk.sums, np.uint64(key & HEADER), lexicon.cells[at + np.uint64(1)], scale)
            at += np.uint64(2)


@routine
def weigh(
    lexicon: Lexicon, memory: Memory, features: StructArray, desk: Desk, classes: int
) -> None:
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
def rarity(entry: Struct) -> float:
    return 1.0 / max(float(entry.seen), 1.0)


@routine
def recall(
    entries: StructArray, memory: Memory, features: StructArray, desk: Desk
) -> tuple[int, float]:
    """The most similar example's place in the window, or -1, and its similarity, from 0 to 1.

    Each feature votes, by its rarity, for the last example that had it. Adds the evidence.
    """
    votes, now = desk.votes, memory.clock[0].learned
    best, most, mass = -1, 0.0, 0.0
    for index in range(len(features)):
        entry = entries[features[index].slot]
        vote, place = rarity(entry) * features[index].known, np.uint64(entry.last % WINDOW)
        mass += vote
        votes[place] += vote * (np.uint32(now - entry.last) < WINDOW)
    for index in range(len(features)):  # Collect the votes, which clears them.
        place = np.uint64(entries[features[index].slot].last % WINDOW)
        total = votes[place] * features[index].known
        best, most = int64(place) if total > most else best, max(most, total)
        votes[place] -= total
    if best < 0 or memory.window[best].mass == 0:
        return -1, 0.0
    example = memory.window[best]
    # The halves keep a few common words from making two short texts copies.
    similarity = min(most / math.sqrt((mass + 0.5) * (example.mass + 0.5)), 1.0)
    desk.evidence[example.label, SIMILAR] = 4.0 * similarity
    desk.evidence[example.label, COPY] = 8.0 * max(similarity - _NEAR, 0.0) / (1.0 - _NEAR)
    return best, similarity
