"""Each member's scores for a text. A word that has never been learned has no effect on any."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Struct, StructArray, inline, int64, routine
from streamclf.jit.hash_table import probe
from streamclf.jit.hashing import mix
from streamclf.jit.prefetch import prefetch
from streamclf.models.text.feature_table import (
    HEADER,
    PAIR,
    FeatureTable,
    find,
    home,
    prefetch_entry,
)
from streamclf.models.text.text_state import (
    COPY,
    COUNTS,
    HARD,
    LINEAR,
    PAIRS,
    PRIOR,
    SIMILAR,
    WINDOW,
    TextBuffers,
    TextStatistics,
)

_ALPHA = 0.03  # Additive smoothing: this is added to each count,
_POOLED = 0.01  # with this share of the word's count over all classes.
_HARD_ALPHA = 0.03  # This is added to each hard count.
_HEADER_SHARE = 0.4  # What headers count for in the `counts` member, beside the body.
_SIMILAR_NATS, _COPY_NATS = 4.0, 8.0  # The scores that an identical text gets.
_DOUBT_BOOST = 2.0  # A copy of a wholly doubted example scores so many times that again.
_NEAR = 0.4  # The similarity at which a text starts to be a copy.
_USUAL_WORDS = 40.0  # With so many known words or more, a text's scores are stacked as they are.
_HUGE = 1e250  # A product this large is moved into a sum of logarithms, before it overflows.
# The last axis of `TextBuffers.sums`.
_PRODUCT, _HARD_PRODUCT, _LOG, _HARD_LOG, _SUM = range(5)


@inline
def word_key(token: int) -> int:
    """Give a token's feature key. The tokeniser sets the lowest bit of a header's tokens."""
    return ((token >> 1) * 0x9E3779B1 << 2 | token & HEADER) & 0xFFFFFFFF


@inline
def pair_key(before: int, key: int) -> int:
    hashed = int64(mix(np.uint64(before << 32 | key)) >> np.uint64(34))
    return hashed << 2 | PAIR | key & HEADER


@inline
def _place_feature(index: Any, features: StructArray, count: int, key: int) -> int:
    """Give a feature's place in `features`, which is `count` if the text has not had it yet."""
    slot = index[probe(index.tag, index.entry, key, home(index, key))]
    if not slot.entry:
        slot.tag, slot.entry = key, count + 1
        features[np.uint64(count)].key = key
    return int64(slot.entry) - 1


@inline
def _look_up(table: FeatureTable, feature: Struct) -> None:
    feature.slot = find(table.entries, feature.key)
    feature.known = table.entries[feature.slot].seen > 0
    prefetch(table.cells, table.entries[feature.slot].first)


@routine
def extract_features(table: FeatureTable, tokens: NDArray[np.uint32], buffers: TextBuffers) -> int:
    """Fill `buffers.features` and return their number.

    They are the different words, and the pairs of known words that have no known word between.
    """
    entries, size, count = table.entries, 16, int64(0)
    while size < 3 * (len(tokens) + min(len(tokens), PAIRS)):
        size *= 2
    index = buffers.by_key[:size]
    for at in range(size):
        index[at].tag = index[at].entry = 0
    for at in range(len(tokens)):
        key = word_key(int64(tokens[at]))
        prefetch_entry(entries, key)
        buffers.places[at] = _place_feature(index, buffers.features, count, key)
        count += buffers.places[at] == count
    words, before = count, int64(-1)
    for at in range(words):
        _look_up(table, buffers.features[at])
    for at in range(len(tokens)):
        word = buffers.features[buffers.places[at]]
        if count - words == PAIRS:
            break
        if word.known:
            if before >= 0:
                key = pair_key(before, int64(word.key))
                prefetch_entry(entries, key)
                count += _place_feature(index, buffers.features, count, key) == count
            before = int64(word.key)
    for at in range(words, count):
        _look_up(table, buffers.features[np.uint64(at)])
    return count


@inline
def damping(features: float) -> float:
    """Give the divisor of a sum over so many features, which are far from independent."""
    return math.sqrt(features + 4.0)


@inline
def length_trust(statistics: TextStatistics, buffers: TextBuffers) -> float:
    """Give the factor for the scores of a text's body, when they are stacked.

    The members learn best with their `damping`, but that leaves them too unsure of a short text.
    """
    words = buffers.sizes[1, 0] + buffers.sizes[1, HEADER] + 4.0
    shortness = max(_USUAL_WORDS / words, 1.0) if statistics.progress[0].trusts_short else 1.0
    return math.sqrt(math.sqrt(shortness))


@inline
def _add_cell(sums: Floats, part: np.uint64, cell: Struct, scale: float) -> None:
    """Add a cell to its class's sums. Multiplying spares a logarithm for each cell."""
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
def _add_up(table: FeatureTable, features: StructArray, buffers: TextBuffers, classes: int) -> None:
    """Fill `buffers.sizes` and `buffers.sums`."""
    for kind in range(4):
        buffers.sizes[0, kind] = buffers.sizes[1, kind] = 0
    for part in range(2):
        for c in range(classes):
            for index in range(5):
                buffers.sums[part, c, index] = index < _LOG
    for index in range(len(features)):
        key, entry = features[index].key, table.entries[features[index].slot]
        buffers.sizes[np.uint64(features[index].known), np.uint64(key & (HEADER | PAIR))] += 1
        scale = 0.0 if key & PAIR else 1.0 / (_ALPHA + _POOLED * entry.seen)
        # Two cells at a time, so that with two classes the processor can foresee every branch.
        at, end = (
            np.uint64(entry.first),
            np.uint64(entry.first + entry.length * features[index].known),
        )
        while at < end:
            _add_cell(buffers.sums, np.uint64(key & HEADER), table.cells[at], scale)
            _add_cell(buffers.sums, np.uint64(key & HEADER), table.cells[at + np.uint64(1)], scale)
            at += np.uint64(2)


@routine
def score_features(
    table: FeatureTable,
    statistics: TextStatistics,
    features: StructArray,
    buffers: TextBuffers,
    classes: int,
) -> None:
    """Fill `buffers.scores`, except for the members that `score_similar` scores."""
    _add_up(table, features, buffers, classes)
    scores = buffers.scores
    for c in range(classes):
        for member in range(scores.shape[1]):
            scores[c, member] = 0.0
        scores[c, PRIOR] = math.log(statistics.examples[c] + 1.0)
        scores[c, LINEAR[0]] = statistics.bias[c]
    for part in range(2):
        words = buffers.sizes[1, part]
        known = words + buffers.sizes[1, part + PAIR]
        if known == 0:
            continue
        smoothing = _ALPHA * (table.vocabulary[part] + 1)
        for c in range(classes):
            smoothing += _POOLED * statistics.word_totals[c, part]
        hard_smoothing = _HARD_ALPHA * (table.vocabulary[part] + table.vocabulary[part + PAIR])
        share, scale = (_HEADER_SHARE if part else 1.0) / damping(words), 1.0 / damping(known)
        for c in range(classes):
            own = buffers.sums[part, c]
            counts = own[_LOG] + math.log(own[_PRODUCT])
            counts -= words * math.log(statistics.word_totals[c, part] + smoothing)
            hard = own[_HARD_LOG] + math.log(own[_HARD_PRODUCT])
            hard -= known * math.log(statistics.hard_totals[c, part] + hard_smoothing)
            scores[c, COUNTS] += counts * share
            scores[c, HARD[part]] = hard * scale
            scores[c, LINEAR[part]] += own[_SUM] * scale


@inline
def rarity(entry: Struct) -> float:
    return 1.0 / max(float(entry.seen), 1.0)


@routine
def vote_for_similar(
    entries: StructArray, statistics: TextStatistics, features: StructArray, buffers: TextBuffers
) -> tuple[int, float, float]:
    """Let each feature vote, by its rarity, for the last example that had it.

    Give the winner's place in the window, or -1; its votes; and the sum of all rarities.
    """
    votes, now = buffers.votes, statistics.progress[0].learned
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
    prefetch(statistics.window, np.uint64(best))
    return best, most, mass


@inline
def score_similar(
    statistics: TextStatistics, election: tuple[int, float, float], buffers: TextBuffers
) -> tuple[int, float]:
    """Add the scores of the example that won the vote. Give its place, or -1, and similarity."""
    best, most, mass = election
    if best < 0 or statistics.window[best].mass == 0:
        return -1, 0.0
    example = statistics.window[best]
    # The halves keep a few common words from making two short texts copies.
    similarity = min(most / math.sqrt((mass + 0.5) * (example.mass + 0.5)), 1.0)
    buffers.scores[example.label, SIMILAR] = _SIMILAR_NATS * similarity
    excess = max(similarity - _NEAR, 0.0)
    # If the others doubted the label, it is left to this member to catch a copy.
    buffers.scores[example.label, COPY] = (
        _COPY_NATS * (1.0 + _DOUBT_BOOST * example.doubt) * excess / (1.0 - _NEAR)
    )
    return best, similarity
