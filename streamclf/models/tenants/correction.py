"""Each tenant's own linear weights, all in one bounded table.

See Weinberger et al. (2009), "Feature hashing for large scale multitask learning". Here a cell
names its tenant, so that one tenant's labels never move another's weights, and can be erased.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Floats, Struct, StructArray, inline, int64, kernel, routine, struct_dtype
from streamclf.jit.hashing import GOLDEN_RATIO, mix
from streamclf.jit.prefetch import prefetch
from streamclf.models.base import Steps

WAYS = 4
"""A feature's cells are among the so many of one bucket, which is a cache line."""
FIRST_CELLS, MOST_CELLS = 1 << 14, 1 << 21
WORD_SLOTS = 1 << 16

_MOST_VALUES, _MOST_TOKENS = 64, 512  # The rest of an event's are not read.
_WORD_RATE, _VALUE_RATE, _WIDE_RATE = 3.0, 1.5, 0.5
_FAR = 3.0  # in standard deviations
_BINS_A_DEVIATION = 1.5
_MEAN_SPAN = 4096.0  # in examples
_BIAS, _ANSWER, _NUMBER, _BIN = range(1, 5)  # These keep the kinds of feature apart.
_UPDATE_UNIT = 64.0
_HALF = np.uint64(32)

CORRECTION_CELL = struct_dtype(
    owner=np.uint32,  # its tenant's serial, or zero in a vacant cell
    feature=np.uint32,
    weight=np.float32,
    label=np.uint16,
    errors=np.uint16,  # the sum of the squared errors that it has learned from, in `_UPDATE_UNIT`s
)
COLUMN_SCALE = struct_dtype(count=np.float64, mean=np.float64, deviation=np.float64)
CORRECTION_TOTALS = struct_dtype(
    texts=np.float64,  # how many the counts of words are of
    written=np.int64,  # how many cells have been taken
)
_OWN_FEATURE = struct_dtype(
    feature=np.uint32, bucket=np.uint64, value=np.float64, learning_rate=np.float64
)


class Corrections(NamedTuple):
    cells: StructArray
    totals: StructArray  # [1]
    # These two describe all the tenants' examples.
    scales: StructArray  # [column]
    word_counts: NDArray[np.float32]  # in how many texts each word was, by hash
    # These are scratch.
    features: StructArray
    has_word: NDArray[np.bool_]


def create() -> Corrections:
    return Corrections(
        np.zeros(FIRST_CELLS, CORRECTION_CELL),
        np.zeros(1, CORRECTION_TOTALS),
        np.zeros(limits.FIELDS + limits.RECORD_FIELDS, COLUMN_SCALE),
        np.zeros(WORD_SLOTS, np.float32),
        np.zeros(2 + 2 * _MOST_VALUES + _MOST_TOKENS, _OWN_FEATURE),
        np.zeros(WORD_SLOTS, np.bool_),
    )


def tidied(own: Corrections) -> Corrections:
    """Fade the counts of words if they are many, and give the table more room if it needs it."""
    totals = own.totals[0]
    if totals.texts >= WORD_SLOTS:
        own.word_counts[:] /= 2
        totals.texts /= 2
    if 8 * totals.written < len(own.cells) or len(own.cells) >= MOST_CELLS:
        return own
    cells = np.zeros(min(4 * len(own.cells), MOST_CELLS), CORRECTION_CELL)
    _move_cells(own.cells, cells)
    return own._replace(cells=cells)


@inline
def _bucket(cells: StructArray, owner: int, feature: int) -> np.uint64:
    hashed = mix(np.uint64(owner) << _HALF | np.uint64(feature))
    return hashed & np.uint64(len(cells) - WAYS)


@inline
def _cell_for(cells: StructArray, bucket: np.uint64, owner: int, feature: int, label: int) -> int:
    """Find a weight's cell, or else the one of its bucket that matters least."""
    least = first = int64(bucket)
    for at in range(first, first + WAYS):
        cell = cells[at]
        if cell.owner == owner and cell.feature == feature and cell.label == label:
            return at
        least = at if abs(cell.weight) < abs(cells[least].weight) else least
    return least


@kernel
def _move_cells(old: StructArray, new: StructArray) -> None:
    for at in range(len(old)):
        owner, feature = int64(old[at].owner), int64(old[at].feature)
        if owner:
            bucket = _bucket(new, owner, feature)
            new[_cell_for(new, bucket, owner, feature, int64(old[at].label))] = old[at]


@inline
def _word_slot(token: int) -> np.uint64:
    return np.uint64(token) * GOLDEN_RATIO >> np.uint64(48)


@inline
def _add(own: Corrections, at: int, name: np.uint64, value: float, learning_rate: float) -> int:
    feature = own.features[at]
    feature.feature, feature.value = mix(name) >> _HALF, value
    feature.learning_rate = learning_rate
    return at + 1


@inline
def _name(kind: int, subject: int, detail: int) -> np.uint64:
    return np.uint64(kind << 56 | subject << 32 | detail)


@inline
def _add_values(own: Corrections, values: StructArray, count: int) -> int:
    """Add each category, and each number both as it is and by its range."""
    share = 1.0 / math.sqrt(max(len(values), 1))
    for entry in values:
        scale, column = own.scales[entry.column], int64(entry.column)
        if entry.categorical:
            count = _add(own, count, np.uint64(entry.value), share, _VALUE_RATE)
        elif scale.deviation > 0:
            score = min(max((entry.value - scale.mean) / scale.deviation, -_FAR), _FAR)
            place = int64((score + _FAR + 1 / 3) * _BINS_A_DEVIATION)
            count = _add(own, count, _name(_NUMBER, column, 0), share * score, _VALUE_RATE)
            count = _add(own, count, _name(_BIN, column, place), share, _VALUE_RATE)
    return count


@inline
def _add_words(own: Corrections, tokens: NDArray[np.uint32], count: int) -> int:
    """Add the words by their rarity, so that a label moves the texts that are like its own."""
    first, squares, texts = count, 1e-9, own.totals[0].texts + 2.0
    for token in tokens:
        slot = _word_slot(token)
        if not own.has_word[slot]:
            own.has_word[slot] = True
            rarity = math.log(texts / (own.word_counts[slot] + 1.0))
            count = _add(own, count, np.uint64(token), rarity, _WORD_RATE)
            squares += rarity * rarity
    for token in tokens:
        own.has_word[_word_slot(token)] = False
    for feature in own.features[first:count]:
        feature.value /= math.sqrt(squares)
    return count


@routine
def extract(own: Corrections, steps: Steps, step: Struct, owner: int, answer: int) -> int:
    """Fill `own.features` from a step, and count them.

    With a shared model's `answer`, rather than -1, they include those that many events have.
    """
    count = int64(0)
    if answer >= 0:
        count = _add(own, count, _name(_BIAS, 0, 0), 1.0, _WIDE_RATE)
        count = _add(own, count, _name(_ANSWER, 0, answer), 1.0, _WIDE_RATE)
        count = _add_values(own, steps.values[step.first : step.last][:_MOST_VALUES], count)
    count = _add_words(own, steps.tokens[step.first_token : step.last_token][:_MOST_TOKENS], count)
    for feature in own.features[:count]:
        feature.bucket = _bucket(own.cells, owner, feature.feature)
        prefetch(own.cells, feature.bucket)
    return count


@inline
def add_scores(own: Corrections, count: int, owner: int, scores: Floats) -> None:
    """Add a tenant's weights for the features that were extracted, by class slot."""
    for feature in own.features[:count]:
        for way in range(WAYS):
            cell = own.cells[feature.bucket + np.uint64(way)]
            if cell.owner == owner and cell.feature == feature.feature and cell.label < len(scores):
                scores[cell.label] += cell.weight * feature.value


@routine
def update(own: Corrections, count: int, owner: int, label: int, error: float) -> None:
    """Take a step of AdaGrad for one class, whose probability was too low by `error`."""
    for feature in own.features[:count]:
        cell = own.cells[_cell_for(own.cells, feature.bucket, owner, feature.feature, label)]
        if cell.owner != owner or cell.feature != feature.feature or cell.label != label:
            cell.owner, cell.feature, cell.label = owner, feature.feature, label
            cell.weight, cell.errors = 0.0, 0
            own.totals[0].written += 1
        rate = feature.learning_rate / math.sqrt(1.0 + cell.errors / _UPDATE_UNIT)
        cell.weight += rate * error * feature.value
        cell.errors = min(cell.errors + int64(_UPDATE_UNIT * error * error), 0xFFFF)


@routine
def observe(own: Corrections, steps: Steps, step: Struct) -> None:
    """Count an example in the scales of the numbers and the frequencies of the words."""
    for entry in steps.values[step.first : step.last][:_MOST_VALUES]:
        if not entry.categorical:
            scale = own.scales[entry.column]
            scale.count = min(scale.count + 1.0, _MEAN_SPAN)
            gap = entry.value - scale.mean
            if scale.deviation > 0:  # An outlier moves neither by much.
                gap = min(max(gap, -10.0 * scale.deviation), 10.0 * scale.deviation)
            scale.mean += gap / scale.count
            if scale.count > 1:
                scale.deviation += (1.25 * abs(gap) - scale.deviation) / (scale.count - 1.0)
    tokens = steps.tokens[step.first_token : step.last_token][:_MOST_TOKENS]
    own.totals[0].texts += len(tokens) > 0
    for token in tokens:
        slot = _word_slot(token)
        own.word_counts[slot] += not own.has_word[slot]
        own.has_word[slot] = True
    for token in tokens:
        own.has_word[_word_slot(token)] = False
