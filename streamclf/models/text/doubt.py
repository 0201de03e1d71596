"""Two kinds of text must not pass as good, whatever their score: the unknown, and the padded.

Padding is the good word attack (Lowd and Meek 2005). Against it, a text is as suspect as its worst
passage (Jorgensen, Zhou and Inge 2008).
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.features.text.scanner import IN_HEADER, IS_WORD
from streamclf.jit import Struct, inline, routine
from streamclf.models.base import DILUTED, LEARN, NO_DOUBT, PREDICT, UNKNOWN, doubt_about_text
from streamclf.models.text.feature_table import HEADER, FeatureTable
from streamclf.models.text.text_state import TextBuffers, TextStatistics

_USUAL_SHARE, _SHARE_SPAN = 0.2, 200.0
"""Where more of the latest texts were mostly unknown, they are names or codes beside the fields."""

_SHORTEST_PADDED = 32  # In tokens.
_LEAST_NATS = 10.0  # A passage with less evidence than this is not worth scoring.
_BRIDGE_NATS = 0.1  # Each word gets this, so that a few common ones do not cut a passage in two.
_SMOOTHING = 0.3  # In examples, shared between the classes by their sizes.


@inline
def judge_familiarity(
    statistics: TextStatistics, buffers: TextBuffers, tokens: NDArray[np.uint32], step: Struct
) -> None:
    """Set the doubt of a step whose features have been scored, and note how new its words are."""
    balance, progress = 0, statistics.progress[0]
    for at in range(len(tokens) if buffers.sizes[0, 0] else 0):
        is_word = tokens[at] & (IS_WORD | IN_HEADER) == IS_WORD
        balance += is_word * (1 - 2 * buffers.features[buffers.places[at]].known)
    known, has_fields = buffers.sizes[1, 0] + buffers.sizes[1, HEADER], step.doubt != UNKNOWN
    if step.action & PREDICT and len(tokens):
        if has_fields:
            is_strange = balance > 0 and progress.unfamiliar < _USUAL_SHARE
            step.doubt = DILUTED if is_strange else NO_DOUBT
        else:
            step.doubt = doubt_about_text(known, balance > 0)
    if step.action & LEARN and len(tokens):
        span = min(progress.learned + 1.0, _SHARE_SPAN)
        progress.unfamiliar += ((balance > 0) - progress.unfamiliar) / span + 1e-30


@routine
def worst_passage(
    table: FeatureTable,
    statistics: TextStatistics,
    buffers: TextBuffers,
    tokens: NDArray[np.uint32],
    positive: int,
) -> tuple[int, int]:
    """Give the run of tokens that most favours a class, by their counts, or an empty one.

    The features must be those of `tokens`. This is Kadane's algorithm, on products of odds.
    """
    own, others = statistics.word_totals[positive, 0], 0.0
    for c in range(len(statistics.examples)):
        others += statistics.word_totals[c, 0] * (c != positive)
    if len(tokens) < _SHORTEST_PADDED or own <= 0 or others <= 0:
        return 0, 0
    share, begin, best_begin, best_end = own / (own + others), 0, 0, 0
    nats, best = 0.0, _LEAST_NATS
    for at in range(len(tokens)):
        feature = buffers.features[buffers.places[at]]
        if not feature.known or feature.key & HEADER:
            continue
        entry, count = table.entries[feature.slot], 0.0
        for cell in table.cells[entry.first : entry.first + entry.length]:
            count += cell.count * (cell.label == positive)
        rest = max(entry.seen - count, 0.0)
        odds = (count / share + _SMOOTHING) / (rest / (1.0 - share) + _SMOOTHING)
        if nats <= 0.0:
            nats, begin = 0.0, at
        nats += np.log(np.float32(odds)) + _BRIDGE_NATS
        if nats > best:
            best, best_begin, best_end = nats, begin, at + 1
    return best_begin, best_end
