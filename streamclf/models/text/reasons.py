"""Why the text model answers as it does, in the words of the text."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, int64, kernel, routine
from streamclf.models.base import NameLookup
from streamclf.models.text.evidence import damping, gather, pair_key, recall, weigh, word_key
from streamclf.models.text.lexicon import HEADER, PAIR, Lexicon, find
from streamclf.models.text.memory import COUNTS, LINEAR, SIMILAR, Desk, Memory

_REASONS = 10


def explain(
    lexicon: Lexicon,
    memory: Memory,
    desk: Desk,
    blend: Floats,
    tokens: NDArray[np.uint32],
    rivals: tuple[int, int],
    names: NameLookup,
) -> dict[str, Any]:
    """The words that most set the first of two classes apart, and the most similar example.

    `blend` is the members' weights. A word's weight is in nats; a positive one favours the first.
    """
    keys = np.zeros(len(tokens), np.int64)
    pairs, weights = np.zeros_like(keys), np.zeros(2 * len(tokens))
    count, place, similarity = _itemise(
        lexicon, memory, desk, blend, tokens, rivals, keys, pairs, weights
    )
    spelled = {key: [token] for key, token in zip(keys.tolist(), tokens.tolist(), strict=True)}
    for before, at in pairwise(np.flatnonzero(pairs).tolist()):
        spelled[int(pairs[at])] = [int(tokens[before]), int(tokens[at])]
    strongest = np.argsort(-np.abs(weights[:count]), kind="stable")[:_REASONS]
    words = [
        {"word": _phrase(spelled[int(desk.features[at].key)], names), "weight": float(weights[at])}
        for at in strongest
        if weights[at]
    ]
    neighbors = []
    if place >= 0:
        example = memory.window[place]
        label = names.classes[example.label]
        neighbors = [
            {"id": names.event(int(example.key)), "distance": 1 - similarity, "label": label}
        ]
    winner, second = (names.classes[slot] for slot in rivals)
    return {"for": winner, "against": second, "words": words, "neighbors": neighbors}


def _phrase(tokens: list[int], names: NameLookup) -> str:
    first, *rest = (names.word(token) or "" for token in tokens)
    header = first.partition(": ")[0] + ": "
    return " ".join([first, *(word.removeprefix(header) for word in rest)])


@kernel
def _itemise(
    lexicon: Lexicon,
    memory: Memory,
    desk: Desk,
    blend: Floats,
    tokens: NDArray[np.uint32],
    rivals: tuple[int, int],
    keys: Ints,
    pairs: Ints,
    weights: Floats,
) -> tuple[int, int, float]:
    """Each token's key, the pair that it ends if it is known, and each feature's weight."""
    before = 0
    for at in range(len(tokens)):
        keys[at] = word_key(int64(tokens[at]))
        if lexicon.entries[find(lexicon.entries, keys[at])].seen > 0:
            pairs[at], before = pair_key(before, keys[at]), keys[at]
    features = desk.features[: gather(lexicon, tokens, desk)]
    for part in range(2):
        _share_out(lexicon, memory, desk, blend, features, part, rivals, weights)
    place, similarity = recall(lexicon.entries, memory, features, desk)
    return len(features), place, similarity


@routine
def _share_out(
    lexicon: Lexicon,
    memory: Memory,
    desk: Desk,
    blend: Floats,
    features: StructArray,
    part: int,
    rivals: tuple[int, int],
    weights: Floats,
) -> None:
    """Weigh each feature of a part alone, and scale that to its share in the whole text."""
    winner, second = rivals
    weigh(lexicon, memory, features, desk, len(memory.examples))
    words, pairs = desk.sizes[1, part], desk.sizes[1, part + PAIR]
    for at in range(len(features)):
        if features[at].known and features[at].key & HEADER == part:
            weigh(lexicon, memory, features[at : at + 1], desk, len(memory.examples))
            for member in range(COUNTS, SIMILAR):
                lead = desk.evidence[winner, member] - desk.evidence[second, member]
                if member == LINEAR:
                    lead -= memory.bias[winner] - memory.bias[second]
                whole = damping(words if member == COUNTS else words + pairs)
                weights[at] += blend[member] * lead * damping(1.0) / whole
