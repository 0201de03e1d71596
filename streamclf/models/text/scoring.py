"""Each member's scores for a text. A word that has never been learned has no effect on any."""

import math

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, int64, routine
from streamclf.jit.prefetch import prefetch
from streamclf.jit.simd import Lanes, as_doubles, bits, filled, load, store, where
from streamclf.models.text.feature_table import HEADER, PAIR, FeatureTable, run_of
from streamclf.models.text.text_state import (
    COPY,
    COUNTS,
    HARD,
    LINEAR,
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
_WHOLE_VOTE = 2.0**46  # Votes are whole numbers, which add up in memory far sooner than floats.
_NEAR = 0.4  # The similarity at which a text starts to be a copy.
_USUAL_WORDS = 40.0  # With so many known words or more, a text's scores are stacked as they are.
_HUGE = 2.0**800  # This factor is moved into a sum of logarithms, before a product overflows.
_LOG_HUGE = math.log(_HUGE)
# A class's running figures have a cell's lanes: two products and a sum. The first is unused.
_COUNT, _HARD, _WEIGHT = 1, 2, 3
_LANES, _NO_CELLS = np.arange(4.0), np.array([1.0, 1.0, 1.0, 0.0])
_HARD_SCALE = (_LANES == _HARD) / _HARD_ALPHA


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
def _scales(table: FeatureTable, feature: Struct) -> Lanes:
    """Give the factors of a feature's counts and hard counts. The counts of pairs are not used."""
    entry = table.entries[feature.place]
    scale = 0.0 if feature.key & PAIR else 1.0 / (_ALPHA + _POOLED * entry.seen)
    return where(load(_LANES, (0,), 4) == _COUNT, scale, load(_HARD_SCALE, (0,), 4))


@inline
def _with_cell(running: Lanes, logs: Floats, table: FeatureTable, at: int, scales: Lanes) -> Lanes:
    """Add a cell to its class's running figures. Multiplying spares a logarithm for each cell."""
    lanes = load(_LANES, (0,), 4)
    cell = as_doubles(load(table.floats, (np.uint64(at), 0), 4))
    running = running * (1.0 + cell * scales) + where(lanes == _WEIGHT, cell, 0.0)
    huge = running > _HUGE
    if bits(huge):
        store(logs, (0,), load(logs, (0,), 4) + where(huge, filled(_LOG_HUGE, 4), 0.0))
        return where(huge, running * (1.0 / _HUGE), running)
    return running


@inline
def _add_up(table: FeatureTable, features: StructArray, part: int, buffers: TextBuffers) -> None:
    """Add the cells of a part's features to their classes' `running` figures."""
    for index in range(len(features)):
        if features[index].key & HEADER == part:
            scales = _scales(table, features[index])
            run = run_of(table, int64(features[index].place))
            for at in range(run.start, run.stop):
                label = table.cells[np.uint64(at)].label
                running = load(buffers.running, (label, 0), 4)
                running = _with_cell(running, buffers.logs[label], table, at, scales)
                store(buffers.running, (label, 0), running)


@inline
def _add_up_two(
    table: FeatureTable, features: StructArray, part: int, buffers: TextBuffers
) -> None:
    """Do the same for two classes, whose figures can stay in registers, in half the time."""
    one = other = load(_NO_CELLS, (0,), 4)
    for index in range(len(features)):
        if features[index].key & HEADER == part:
            scales, place = _scales(table, features[index]), int64(features[index].place)
            swapped = table.cells[np.uint64(place + 1)].label & 1
            one = _with_cell(one, buffers.logs[0], table, place + 1 + swapped, scales)
            other = _with_cell(other, buffers.logs[1], table, place + 2 - swapped, scales)
    store(buffers.running, (0, 0), one)
    store(buffers.running, (1, 0), other)


@routine
def score_features(
    table: FeatureTable,
    statistics: TextStatistics,
    features: StructArray,
    buffers: TextBuffers,
    classes: int,
) -> None:
    """Fill `buffers.scores`, except for the members that `score_similar` scores.

    `buffers.sizes` must be those of the features.
    """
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
        for c in range(classes):
            store(buffers.running, (c, 0), load(_NO_CELLS, (0,), 4))
            store(buffers.logs, (c, 0), filled(0.0, 4))
        if classes == 2:
            _add_up_two(table, features, part, buffers)
        else:
            _add_up(table, features, part, buffers)
        smoothing = _ALPHA * (table.vocabulary[part] + 1)
        for c in range(classes):
            smoothing += _POOLED * statistics.word_totals[c, part]
        hard_smoothing = _HARD_ALPHA * (table.vocabulary[part] + table.vocabulary[part + PAIR])
        share, scale = (_HEADER_SHARE if part else 1.0) / damping(words), 1.0 / damping(known)
        for c in range(classes):
            running, logs = buffers.running[c], buffers.logs[c]
            counts = logs[_COUNT] + math.log(running[_COUNT])
            counts -= words * math.log(statistics.word_totals[c, part] + smoothing)
            hard = logs[_HARD] + math.log(running[_HARD])
            hard -= known * math.log(statistics.hard_totals[c, part] + hard_smoothing)
            scores[c, COUNTS] += counts * share
            scores[c, HARD[part]] = hard * scale
            scores[c, LINEAR[part]] += running[_WEIGHT] * scale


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
    best, most, mass = -1, 0, 0
    for index in range(len(features)):
        entry = entries[features[index].place]
        vote = int64(_WHOLE_VOTE * rarity(entry)) * (features[index].place > 0)
        # It is all ones for an example in the window. A branch on that would often be misjudged.
        is_recent = (int64(np.uint32(now - entry.last)) - WINDOW) >> 63
        votes[np.uint64(entry.last % WINDOW)] += vote & is_recent
        mass += vote
    for index in range(len(features)):  # Collect the votes, which clears them.
        place = np.uint64(entries[features[index].place].last % WINDOW)
        best, most = int64(place) if votes[place] > most else best, max(most, votes[place])
        votes[place] = 0
    prefetch(statistics.window, np.uint64(best))
    return best, most / _WHOLE_VOTE, mass / _WHOLE_VOTE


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
