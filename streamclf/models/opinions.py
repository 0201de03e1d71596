"""What the learners that join the text model's answer do with their scores for the classes."""

import math

import numpy as np

from streamclf.jit import Floats, inline, int64, kernel, routine
from streamclf.jit.hashing import mix
from streamclf.models.stacker import Logits, to_logit

_MOST_NATS = 30.0  # No class is ever further behind the best.


@kernel
def write_opinion(nats: Floats, known: Floats, classes: int, logits: Logits, column: int) -> None:
    """Write how far each class is behind the best, less one unit, so that no logit is zero.

    A class takes part if its entry in `known` is positive. The others tie with the last of those.
    """
    best, worst = -math.inf, math.inf
    for c in range(classes):
        if known[c] > 0:
            best, worst = max(best, nats[c]), min(worst, nats[c])
    for c in range(classes if best >= worst else 0):
        behind = best - (nats[c] if known[c] > 0 else worst)
        logits[c, column] = to_logit(-min(behind, _MOST_NATS)) - 1


@inline
def replayed(number: int, turn: int, examples: int) -> int:
    """Pick an example to replay after the `number`th. It is at random, but always the same."""
    return int64(mix(np.uint64(number << 8 | turn)) % np.uint64(examples))


@routine
def softmax_errors(nats: Floats, known: Floats, classes: int, label: int) -> None:
    """Replace each class's score with the truth less its probability, among the `known` ones."""
    best, total = nats[label], 0.0
    for c in range(classes):
        best = max(best, nats[c]) if known[c] > 0 else best
    for c in range(classes):
        nats[c] = math.exp(nats[c] - best) if known[c] > 0 or c == label else 0.0
        total += nats[c]
    for c in range(classes):
        nats[c] = (c == label) - nats[c] / total
