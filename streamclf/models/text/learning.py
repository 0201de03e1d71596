"""Updates the text model's members with an example, and takes a wrong label back."""

import math

import numpy as np

from streamclf.jit import Struct, StructArray, inline, int64, routine
from streamclf.models.text.feature_table import HEADER, PAIR, FeatureTable, cell_for, find
from streamclf.models.text.scoring import damping, rarity
from streamclf.models.text.text_state import HARD, LINEAR, WINDOW, TextBuffers, TextStatistics

_RATE, _BIAS_RATE = 0.45, 0.1  # The learning rates of the linear members.
_DAMPING = 1e-3  # Added to AdaGrad's accumulator, to soften the first steps.
_NEGLIGIBLE_ERROR = 0.05  # A smaller error leaves the linear weights alone.
_GRADIENT_FADING = 0.01  # The share of that accumulator that a whole error wipes out.
_LINEAR_SCALE, _HARD_SCALE = 1.5, 0.55  # What a member's score is worth when it stands alone.
_MARGIN = 2.0  # Hard counts go on growing until the right class leads by about so many nats.
_FIRST_HARD_COUNT = 0.5  # The hard count of an example that nothing could have been wrong about.
_UNLIKELY_STREAK = 9.0  # In nats: a shuffled stream has such a run once in 8,000 labels.


@routine
def _softmax_errors(
    statistics: TextStatistics,
    buffers: TextBuffers,
    member: int,
    label: int,
    classes: int,
    scale: float,
) -> float:
    """Fill `buffers.errors` with the truth less the member's probabilities; returns the label's."""
    errors, top, total = buffers.errors, -math.inf, 0.0
    for c in range(classes):
        takes_part = statistics.examples[c] > 0 or c == label
        errors[c] = buffers.scores[c, member] * scale if takes_part else -math.inf
        top = max(top, errors[c])
    for c in range(classes):
        errors[c] = 1.0 if errors[c] == top else math.exp(errors[c] - top)
        total += errors[c]
    for c in range(classes):
        errors[c] = (c == label) - errors[c] / total
    return float(errors[label])


@inline
def _update_weights(
    table: FeatureTable, entry: Struct, buffers: TextBuffers, error: float, scale: float
) -> None:
    """Take an AdaGrad step that forgets slowly, so that common words can change their meaning."""
    entry.squared_gradients = (
        entry.squared_gradients * (1.0 - _GRADIENT_FADING * error) + (scale * error) ** 2
    )
    step = _RATE * scale / math.sqrt(entry.squared_gradients + _DAMPING)
    for at in range(entry.first, entry.first + entry.length):
        table.cells[at].weight += step * buffers.errors[table.cells[at].label]


@inline
def _measure_errors(
    statistics: TextStatistics, buffers: TextBuffers, part: int, label: int, classes: int
) -> tuple[float, float]:
    """Say how wrong a part's hard counts and linear weights were, and move the bias.

    In a stream sorted by class an error only says that the class has changed. So the linear
    members rest during an unlikely streak, and a class's first streak is counted evenly.
    """
    hard, error = _FIRST_HARD_COUNT, 0.0
    if statistics.progress[0].streak < math.inf:
        buffers.scores[label, HARD[part]] -= _MARGIN
        hard = _softmax_errors(statistics, buffers, HARD[part], label, classes, _HARD_SCALE)
    if looks_shuffled(statistics):
        error = _softmax_errors(statistics, buffers, LINEAR[part], label, classes, _LINEAR_SCALE)
        if part != HEADER:
            for c in range(classes):
                statistics.bias[c] += _BIAS_RATE * buffers.errors[c]
    return hard, error


@inline
def _count_feature(
    table: FeatureTable, feature: Struct, label: int, hard: float, now: int
) -> Struct:
    """Add an example to a feature; returns its entry."""
    slot = np.uint64(feature.slot)
    if not feature.known:  # An earlier feature may have taken the slot.
        slot = find(table.entries, feature.key)
        table.vocabulary[feature.key & (HEADER | PAIR)] += 1
    entry = table.entries[slot]
    entry.key, entry.last = feature.key, now
    entry.seen += 1
    cell = cell_for(table, entry, label)
    cell.count += 1
    cell.hard += hard
    return entry


@routine
def learn(
    table: FeatureTable,
    statistics: TextStatistics,
    features: StructArray,
    buffers: TextBuffers,
    step: Struct,
    classes: int,
) -> None:
    """Learn the text that has just been scored."""
    label, now, mass = int64(step.label), statistics.progress[0].learned + 1, 0.0
    for part in range(2):
        words = buffers.sizes[0, part] + buffers.sizes[1, part]
        size = words + buffers.sizes[0, part + PAIR] + buffers.sizes[1, part + PAIR]
        if size == 0:
            continue
        hard, error = _measure_errors(statistics, buffers, part, label, classes)
        statistics.word_totals[label, part] += words
        statistics.hard_totals[label, part] += hard * size
        for index in range(len(features)):
            if features[index].key & HEADER == part:
                entry = _count_feature(table, features[index], label, hard, now)
                mass += rarity(entry)
                if error > _NEGLIGIBLE_ERROR:
                    _update_weights(table, entry, buffers, error, 1.0 / damping(size))
    statistics.examples[label] += 1.0
    statistics.progress[0].learned = now
    example = statistics.window[now % WINDOW]
    example.key, example.mass, example.label = step.key, mass, label


@inline
def update_streak(statistics: TextStatistics, label: int, classes: int) -> None:
    """Extend or end the streak. A class's first streak is infinitely unlikely."""
    progress, total = statistics.progress[0], 0.0
    if statistics.examples[label] == 0:
        progress.streak = math.inf
    elif label == progress.label:
        for c in range(classes):
            total += statistics.examples[c]
        progress.streak += math.log(total / statistics.examples[label])
    else:
        progress.streak = 0.0
    progress.label = label


@inline
def looks_shuffled(statistics: TextStatistics) -> bool:
    """Say whether the latest labels could have come in random order."""
    return bool(statistics.progress[0].streak < _UNLIKELY_STREAK)


@routine
def unlearn(
    table: FeatureTable, statistics: TextStatistics, features: StructArray, pairs: bool, label: int
) -> None:
    """Take one example of a class away from the words, or the pairs, among the features.

    Its part in what is not a plain count is taken to be the average one, which is exact for a
    feature that no other example has had.
    """
    for feature in features:
        if not feature.known or bool(feature.key & PAIR) != pairs:
            continue
        entry, part = table.entries[feature.slot], feature.key & HEADER
        taken = 0.0
        for at in range(entry.first, entry.first + entry.length):
            cell = table.cells[at]
            if cell.label == label and cell.count > 0:
                taken = min(float(cell.count), 1.0)
                hard = cell.hard * (taken / cell.count)
                statistics.hard_totals[label, part] = max(
                    statistics.hard_totals[label, part] - hard, 0.0
                )
                cell.hard -= hard
                cell.count -= taken
        if not pairs:
            statistics.word_totals[label, part] = max(
                statistics.word_totals[label, part] - taken, 0.0
            )
        left = max(1.0 - taken / entry.seen, 0.0)
        for at in range(entry.first, entry.first + entry.length):
            table.cells[at].weight *= left
        entry.squared_gradients *= left
        entry.seen = max(entry.seen - taken, 0.0)
        table.vocabulary[feature.key & (HEADER | PAIR)] -= entry.seen == 0
