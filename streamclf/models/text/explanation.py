"""Explains the text model's answer in the words of the text."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, int64, kernel, routine
from streamclf.models.base import NameLookup
from streamclf.models.explainable import (
    MOST_REASONS,
    NEIGHBORS,
    Reasons,
    WordReason,
    name_neighbors,
)
from streamclf.models.text.extraction import extract_features, pair_key, word_key
from streamclf.models.text.feature_table import HEADER, PAIR, FeatureTable, find
from streamclf.models.text.scoring import (
    damping,
    score_features,
    score_similar,
    vote_for_similar,
)
from streamclf.models.text.sketches import sketch_distances
from streamclf.models.text.text_state import (
    COUNTS,
    HARD,
    LINEAR,
    WINDOW,
    TextBuffers,
    TextStatistics,
)

_FARTHEST = 0.9  # A text that is farther off shares a stray word at most.
_WORD_MEMBERS = (
    COUNTS,
    HARD[0],
    LINEAR[0],
    HARD[1],
    LINEAR[1],
)  # Their scores are sums over features.


def explain(
    table: FeatureTable,
    statistics: TextStatistics,
    buffers: TextBuffers,
    member_weights: Floats,
    tokens: NDArray[np.uint32],
    rivals: tuple[int, int],
    names: NameLookup,
) -> Reasons:
    """Give the words that most set the first of two classes apart, and the most similar examples.

    A word's weight is in nats; a positive one favours the first.
    """
    keys = np.zeros(len(tokens), np.int64)
    pairs, weights = np.zeros_like(keys), np.zeros(2 * len(tokens))
    count, place, similarity = _weigh_features(
        table, statistics, buffers, member_weights, tokens, rivals, keys, pairs, weights
    )
    spelled = {key: [token] for key, token in zip(keys.tolist(), tokens.tolist(), strict=True)}
    for before, at in pairwise(np.flatnonzero(pairs).tolist()):
        spelled[int(pairs[at])] = [int(tokens[before]), int(tokens[at])]
    strongest = np.argsort(-np.abs(weights[:count]), kind="stable")[:MOST_REASONS]
    words = [
        WordReason(_phrase(spelled[int(buffers.features[at].key)], names), float(weights[at]))
        for at in strongest
        if weights[at]
    ]
    window = statistics.window
    distances = sketch_distances(window, keys)
    if place >= 0 and not window["sketch"][place].any():
        distances[place] = 1 - similarity
    near = np.flatnonzero(distances < _FARTHEST)
    ages = (statistics.progress[0].learned - near) % WINDOW
    near = near[np.lexsort((ages, distances[near]))[:NEIGHBORS]]
    examples = window["key"][near], distances[near], window["label"][near]
    return {"words": words, "neighbors": name_neighbors(0 * near, *examples, [names])[0]}


def _phrase(tokens: list[int], names: NameLookup) -> str:
    first, *rest = (names.word(token) or "" for token in tokens)
    header = first.partition(": ")[0] + ": "
    return " ".join([first, *(word.removeprefix(header) for word in rest)])


@kernel
def _weigh_features(
    table: FeatureTable,
    statistics: TextStatistics,
    buffers: TextBuffers,
    member_weights: Floats,
    tokens: NDArray[np.uint32],
    rivals: tuple[int, int],
    keys: Ints,
    pairs: Ints,
    weights: Floats,
) -> tuple[int, int, float]:
    """Fill in each token's key, the pair that it ends if it is known, and each feature's weight.

    Returns the number of features, and the result of `score_similar`.
    """
    before = 0
    for at in range(len(tokens)):
        keys[at] = word_key(int64(tokens[at]))
        if table.entries[find(table, keys[at])].seen > 0:
            pairs[at], before = pair_key(before, keys[at]), keys[at]
    features = buffers.features[: extract_features(table, tokens, buffers)]
    sizes = buffers.sizes[1]
    by_part = (sizes[0], sizes[PAIR]), (sizes[HEADER], sizes[HEADER + PAIR])
    for at in range(len(features)):
        if features[at].place:
            alone, (words, known_pairs) = features[at : at + 1], by_part[features[at].key & HEADER]
            weights[at] = _weight(
                table, statistics, buffers, member_weights, alone, words, known_pairs, rivals
            )
    election = vote_for_similar(table.entries, statistics, features, buffers)
    place, similarity = score_similar(statistics, election, buffers)
    return len(features), place, similarity


@routine
def _weight(
    table: FeatureTable,
    statistics: TextStatistics,
    buffers: TextBuffers,
    member_weights: Floats,
    alone: StructArray,
    words: int,
    pairs: int,
    rivals: tuple[int, int],
) -> float:
    """Score a feature alone, and scale that to its share among its part's `words` and `pairs`."""
    (winner, second), weight = rivals, 0.0
    for kind in range(4):
        buffers.sizes[1, kind] = kind == alone[0].key & (HEADER | PAIR)
    score_features(table, statistics, alone, buffers, len(statistics.examples))
    for member in _WORD_MEMBERS:
        lead = buffers.scores[winner, member] - buffers.scores[second, member]
        if member == LINEAR[0]:
            lead -= statistics.bias[winner] - statistics.bias[second]
        whole = damping(words if member == COUNTS else words + pairs)
        weight += member_weights[member] * lead * damping(1.0) / whole
    return weight
