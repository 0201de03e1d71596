"""Telling which events are near copies, so that a person does not label one thing twice.

Two events differ by the tokens, categories and bins of numbers that only one of them has. That
distance is estimated from their sketches.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamclf.features import events
from streamclf.jit import StructArray
from streamclf.runtime.review.traits import Traits, own_features, sketch, token_sets

_TOKEN_WEIGHT = 2  # Copies of a message seldom share their author or their time.
_TOKEN_SLACK, _FIELD_SLACK = 0.3, 0.15
"""Near copies differ in no more than these shares of their tokens and of their fields."""
_CELLS = 500  # So many combinations of bins span one standard deviation of every number,
_FINEST, _COARSEST = 0.01, 0.2  # with bins between these widths, in standard deviations.


def distinct(ranked: Sequence[Traits], limit: int) -> list[int]:
    """List the first `limit` events that are no near copy of one listed before them."""
    if len(ranked) < 2:
        return list(range(len(ranked)))
    sketches, slack = _sketches(ranked)
    margins = np.square(sketches).sum(axis=1) - slack
    chosen: list[int] = []
    is_copy = np.zeros(len(ranked), np.bool_)
    for at in range(len(ranked)):
        if not is_copy[at] and len(chosen) < limit:
            chosen.append(at)
            is_copy[at:] |= margins[at:] + margins[at] <= 2 * (sketches[at:] @ sketches[at])
    return chosen


def _sketches(all_traits: Sequence[Traits]) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Give each event's sketch, and its half of the squared distance that a near copy may have.

    Sketches hold whole numbers, so their products are the same in whatever order they are summed.
    """
    count = len(all_traits)
    (tokens, token_rows), (features, rows) = token_sets(all_traits), own_features(all_traits)
    sketches = _TOKEN_WEIGHT * sketch(tokens, token_rows, count)
    sketches += sketch(features["key"] ^ _binned(features), rows, count)
    slack = _TOKEN_SLACK * _TOKEN_WEIGHT**2 * np.bincount(token_rows, minlength=count)
    return sketches, slack + _FIELD_SLACK * np.bincount(rows, minlength=count)


def _binned(features: StructArray) -> NDArray[np.uint64]:
    """Give each category's code and each number's bin. A field's median is mid-bin."""
    values = features["value"].copy()
    numbers = np.flatnonzero(features["key"] & events.TYPE_BITS == events.NUMBER)
    if len(numbers):
        numbers = numbers[np.lexsort((values[numbers], features["key"][numbers]))]
        _, first, sizes = np.unique(features["key"][numbers], return_index=True, return_counts=True)
        medians = values[numbers[first + sizes // 2]]
        gaps = values[numbers] - np.repeat(medians, sizes)
        deviations = np.sqrt(np.add.reduceat(np.square(gaps), first) / sizes)
        width = np.clip(_CELLS ** (-1 / len(first)), _FINEST, _COARSEST)
        # Where all the events are copies, their own spread is no measure.
        widths = width * np.maximum(deviations, _FINEST * np.abs(medians))
        values[numbers] = np.rint(gaps / np.repeat(np.where(widths > 0, widths, 1), sizes))
    return values.astype(np.int64).view(np.uint64)
