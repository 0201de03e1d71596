"""Two kinds of text must not pass as good, whatever their score: the unknown, and the padded.

Padding is the good word attack (Lowd and Meek 2005). Against it, a text is as suspect as its worst
passage (Jorgensen, Zhou and Inge 2008).
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.features.text.scanner import IN_HEADER, IS_WORD
from streamclf.jit import Struct, inline, int64, routine
from streamclf.models.base import DILUTED, LEARN, NO_DOUBT, PREDICT, UNKNOWN, doubt_about_text
from streamclf.models.text.feature_table import HEADER, FeatureTable, cell_at
from streamclf.models.text.text_state import TextBuffers, TextStatistics

_USUAL_SHARE, _SHARE_SPAN = 0.2, 200.0
"""Where more of the latest texts were mostly unknown, they are names or codes beside the fields."""

_SHORTEST_PADDED = 32  # In tokens.
_LEAST_ODDS = 2.2e4  # A passage with less evidence than this is not worth scoring.
_BRIDGE_ODDS = 1.105  # Each word gets these, so that a few common ones do not cut a passage in two.
_RESCALE = 1e-200  # Odds are kept in range by this factor.
_SMOOTHING = 0.3  # In examples, shared between the classes by their sizes.


@inline
def judge_familiarity(
    statistics: TextStatistics, buffers: TextBuffers, tokens: NDArray[np.uint32], step: Struct
) -> None:
    """Set the doubt of a step whose features have been scored, and note how new its words are."""
    balance, progress = 0, statistics.progress[0]
    for at in range(len(tokens) if buffers.sizes[0, 0] else 0):
        is_word = tokens[at] & (IS_WORD | IN_HEADER) == IS_WORD
        balance += is_word * (1 - 2 * (buffers.features[buffers.positions[at]].place > 0))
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
    per_own, per_other = (own + others) / own, (own + others) / others
    begin, best_begin, best_end = 0, 0, 0
    odds, even, best = 0.0, 1.0, _LEAST_ODDS
    for at in range(np.uint64(len(tokens))):
        place = int64(buffers.features[buffers.positions[at]].place)
        if not place or tokens[at] & IN_HEADER:
            continue
        count = float(table.cells[cell_at(table, place, positive)].count)
        rest = max(table.entries[np.uint64(place)].seen - count, 0.0)
        begin, odds = begin if odds > even else int64(at), max(odds, even)
        odds *= _BRIDGE_ODDS * (count * per_own + _SMOOTHING) / (rest * per_other + _SMOOTHING)
        if odds > best:
            best, best_begin, best_end = odds, begin, int64(at) + 1
            if best * _RESCALE > 1.0:
                odds, even, best = odds * _RESCALE, max(even * _RESCALE, _RESCALE), best * _RESCALE
    return best_begin, best_end
