"""Each member's scores for a text. A word that has never been learned has no effect on any."""

import math

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, int64, routine
from streamclf.jit.prefetch import prefetch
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
# The last axis of `TextBuffers.sums`.
_PRODUCT, _HARD_PRODUCT, _SUM, _LOG, _HARD_LOG = range(5)

Running = tuple[float, float, float]
"""The first three of a class's sums, so far."""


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
def _with_cell(running: Running, own: Floats, cell: Struct, scale: float) -> Running:
    """Add a cell to its class's running figures. Multiplying spares a logarithm for each cell."""
    product = running[0] * (1.0 + cell.count * scale)
    hard = running[1] * (1.0 + cell.hard * (1.0 / _HARD_ALPHA))
    if product > _HUGE:
        product, own[_LOG] = product * (1.0 / _HUGE), own[_LOG] + _LOG_HUGE
    if hard > _HUGE:
        hard, own[_HARD_LOG] = hard * (1.0 / _HUGE), own[_HARD_LOG] + _LOG_HUGE
    return product, hard, running[2] + cell.weight


@inline
def _count_scale(table: FeatureTable, feature: Struct) -> float:
    """Give the factor of a feature's counts. Those of pairs are not used."""
    if feature.key & PAIR:
        return 0.0
    return float(1.0 / (_ALPHA + _POOLED * table.entries[feature.place].seen))


@inline
def _keep(own: Floats, running: Running) -> None:
    own[_PRODUCT], own[_HARD_PRODUCT], own[_SUM] = running


@inline
def _add_up(table: FeatureTable, features: StructArray, part: int, sums: Floats) -> None:
    """Add the cells of a part's features to their classes' `sums`."""
    for index in range(len(features)):
        if features[index].key & HEADER == part:
            scale = _count_scale(table, features[index])
            cells = table.cells[run_of(table, int64(features[index].place))]
            for at in range(len(cells)):
                own = sums[cells[at].label]
                running = own[_PRODUCT], own[_HARD_PRODUCT], own[_SUM]
                _keep(own, _with_cell(running, own, cells[at], scale))


@inline
def _add_up_two(table: FeatureTable, features: StructArray, part: int, sums: Floats) -> None:
    """Do the same for two classes, whose sums can stay in registers. That takes half the time."""
    cells, one, other = table.cells, (1.0, 1.0, 0.0), (1.0, 1.0, 0.0)
    for index in range(len(features)):
        if features[index].key & HEADER == part:
            scale, place = _count_scale(table, features[index]), int64(features[index].place)
            swapped = cells[np.uint64(place + 1)].label & 1
            one = _with_cell(one, sums[0], cells[np.uint64(place + 1 + swapped)], scale)
            other = _with_cell(other, sums[1], cells[np.uint64(place + 2 - swapped)], scale)
    _keep(sums[0], one)
    _keep(sums[1], other)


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
        sums = buffers.sums[part]
        for c in range(classes):
            for index in range(5):
                sums[c, index] = index < _SUM
        if classes == 2:
            _add_up_two(table, features, part, sums)
        else:
            _add_up(table, features, part, sums)
        smoothing = _ALPHA * (table.vocabulary[part] + 1)
        for c in range(classes):
            smoothing += _POOLED * statistics.word_totals[c, part]
        hard_smoothing = _HARD_ALPHA * (table.vocabulary[part] + table.vocabulary[part + PAIR])
        share, scale = (_HEADER_SHARE if part else 1.0) / damping(words), 1.0 / damping(known)
        for c in range(classes):
            own = sums[c]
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
