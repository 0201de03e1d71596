"""Telling which events are near copies, so that a person does not label one thing twice.

An event is a set of traits: its tokens, its categories, and the bin of each of its numbers. The
distance between two sets is estimated from count sketches (Charikar et al. 2002).
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.features import events
from streamclf.features.events import FEATURE, Events
from streamclf.jit import Floats, StructArray

_SKETCH_BITS = 8
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing's multiplier
_TOKEN_WEIGHT = 2  # Copies of a message seldom share their author or their time.
_TOKEN_SLACK, _FIELD_SLACK = 0.3, 0.15
"""Near copies differ in no more than these shares of their tokens and of their fields."""
_CELLS = 500  # So many combinations of bins span one standard deviation of every number,
_FINEST, _COARSEST = 0.01, 0.2  # with bins between these widths, in standard deviations.
_FARTHEST = 3  # In standard deviations: how far out a number or a text can put an event.
_FEW_WORDS = 4  # A text with so few is put nearer the middle.
_VARIED = 20  # More labels than this seldom come before the next question.


class Traits(msgspec.Struct, array_like=True):
    """What is compared of one event, as the bytes of its tokens and of its `FEATURE`s."""

    tokens: bytes
    features: bytes


def traits_of(held: Events) -> list[Traits]:
    spans = held.head[["first", "last", "first_token", "last_token", "vectors", "spelling"]]
    found = []
    for first, last, begin, end, vectors, spelling in spans.tolist():
        words_end = end - vectors - spelling
        tokens = held.tokens[begin : words_end if words_end > begin else end]
        found.append(Traits(tokens.tobytes(), held.features[first:last].tobytes()))
    return found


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


def varied(all_traits: Sequence[Traits]) -> list[int]:
    """Order events so that a few labels are likely to find a second class.

    It takes in turn the most extreme event, and the one that is least like those before it.
    """
    sketches, slack = _sketches(all_traits)
    features, rows = _own_features(all_traits)
    is_number = features["key"] & events.TYPE_BITS == events.NUMBER
    bins = _binned(features).view(np.int64) * is_number
    extremes = slack + np.bincount(rows, np.square(bins), len(all_traits))
    lengths = np.sqrt(np.square(sketches).sum(axis=1) + 1)
    likeness, order = np.zeros(len(all_traits)), list[int]()
    for turn in range(min(_VARIED, len(all_traits))):
        order.append(at := int(likeness.argmin() if turn % 2 else extremes.argmax()))
        likeness = np.maximum(likeness, sketches @ sketches[at] / lengths / lengths[at])
        likeness[at], extremes[at] = np.inf, -np.inf
    return list(dict.fromkeys([*order, *range(len(all_traits))]))


def positions(all_traits: Sequence[Traits]) -> NDArray[np.float32]:
    """Give each event a point. Numbers count by their spread among these events, texts by angle."""
    count, (features, rows) = len(all_traits), _own_features(all_traits)
    is_number = features["key"] & events.TYPE_BITS == events.NUMBER
    _, fields, sizes = np.unique(features["key"], return_inverse=True, return_counts=True)
    gaps = features["value"] - (np.bincount(fields, features["value"]) / sizes)[fields]
    deviations = np.sqrt(np.bincount(fields, np.square(gaps)) / sizes)[fields]
    scores = np.clip(gaps / np.where(deviations > 0, deviations, 1), -_FARTHEST, _FARTHEST)
    codes = np.where(is_number, 0, features["value"]).astype(np.int64).view(np.uint64)
    by_fields = _sketch(features["key"] ^ codes, rows, count, np.where(is_number, scores, 1))
    words = _sketch(*_token_sets(all_traits), count)
    lengths = np.sqrt(np.square(words).sum(axis=1, keepdims=True) + _FEW_WORDS)
    return np.hstack([by_fields, _FARTHEST * words / lengths])


def _sketches(all_traits: Sequence[Traits]) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Give each event's sketch, and its half of the squared distance that a near copy may have.

    Sketches hold whole numbers, so their products are the same in whatever order they are summed.
    """
    count = len(all_traits)
    (tokens, token_rows), (features, rows) = _token_sets(all_traits), _own_features(all_traits)
    sketches = _TOKEN_WEIGHT * _sketch(tokens, token_rows, count)
    sketches += _sketch(features["key"] ^ _binned(features), rows, count)
    slack = _TOKEN_SLACK * _TOKEN_WEIGHT**2 * np.bincount(token_rows, minlength=count)
    return sketches, slack + _FIELD_SLACK * np.bincount(rows, minlength=count)


def _token_sets(all_traits: Sequence[Traits]) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Give the different tokens of each event, and the event of each."""
    tokens, rows = _joined([each.tokens for each in all_traits], np.dtype(np.uint32))
    pairs = np.sort(rows << 32 | tokens)
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return (pairs & 0xFFFFFFFF).astype(np.uint64), pairs >> 32


def _own_features(all_traits: Sequence[Traits]) -> tuple[StructArray, NDArray[np.int64]]:
    """Give the numbers and categories that came with the events, and the event of each."""
    features, rows = _joined([each.features for each in all_traits], FEATURE)
    own = features["key"] & events.TYPE_BITS <= events.CATEGORY
    return features[own], rows[own]


def _joined(pieces: list[bytes], dtype: np.dtype) -> tuple[StructArray, NDArray[np.int64]]:
    """Give the items of all the pieces, and the piece that each came from."""
    lengths = [len(piece) // dtype.itemsize for piece in pieces]
    return np.frombuffer(b"".join(pieces), dtype), np.repeat(np.arange(len(pieces)), lengths)


def _sketch(
    traits: NDArray[np.uint64], rows: NDArray[np.int64], count: int, amounts: Floats | int = 1
) -> NDArray[np.float32]:
    mixed = traits * _SPREAD
    mixed = (mixed ^ mixed >> np.uint64(29)) * _SPREAD
    bits = (mixed >> np.uint64(63 - _SKETCH_BITS)).astype(np.int64)
    signed = (2 * (bits & 1) - 1) * amounts
    sums = np.bincount(rows << _SKETCH_BITS | bits >> 1, signed, count << _SKETCH_BITS)
    return sums.astype(np.float32).reshape(count, -1)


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
