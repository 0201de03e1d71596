"""Updates the text model's members with an example, and takes a wrong label back."""

import math

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, int64, routine
from streamclf.jit.prefetch import prefetch
from streamclf.models.base import CORRECT
from streamclf.models.text.feature_table import (
    HEADER,
    PAIR,
    FeatureTable,
    add_cell,
    cell_at,
    find,
    length_at,
    run_of,
)
from streamclf.models.text.scoring import damping, rarity
from streamclf.models.text.sketches import BINS, add_to_sketch
from streamclf.models.text.text_state import (
    FADE,
    FADE_EVERY,
    HARD,
    LINEAR,
    WINDOW,
    TextBuffers,
    TextStatistics,
)

_RATE, _BIAS_RATE = 0.45, 0.1  # The learning rates of the linear members.
_MOST_BIAS_STEPS = 5.0  # However heavy an example is, it moves the bias no more than so many do.
_BIAS_SPAN = 10.0  # A wrong step of the bias is made up for in about so many changes of label.
_DAMPING = 2e-3  # Added to AdaGrad's accumulator, to soften the first steps.
_NEGLIGIBLE_ERROR = 0.05  # A smaller error leaves the linear weights alone.
_GRADIENT_FADING = 0.01  # The share of that accumulator that a whole error wipes out.
_LINEAR_SCALE, _HARD_SCALE = 1.5, 0.55  # What a member's score is worth when it stands alone.
_MARGIN = 2.0  # Hard counts go on growing until the right class leads by about so many nats.
_FIRST_HARD_COUNT = 0.5  # The hard count of an example that nothing could have been wrong about.
_ROUNDING = 1e-5  # Counts are kept in single precision.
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
    table: FeatureTable,
    features: StructArray,
    part: int,
    errors: Floats,
    error: float,
    scale: float,
) -> None:
    """Take an AdaGrad step that forgets slowly, so that common words can change their meaning."""
    kept, squared = 1.0 - _GRADIENT_FADING * error, (scale * error) ** 2
    for index in range(len(features)):
        if features[index].key & HEADER == part:
            place = int64(features[index].place)
            entry, cells = table.entries[place], table.cells[run_of(table, place)]
            entry.squared_gradients = entry.squared_gradients * kept + squared
            step = _RATE * scale / math.sqrt(entry.squared_gradients + _DAMPING)
            for at in range(len(cells)):
                cells[at].weight += step * errors[cells[at].label]


@inline
def _measure_errors(
    statistics: TextStatistics, buffers: TextBuffers, part: int, step: Struct, amount: float
) -> tuple[float, float]:
    """Say how wrong a part's hard counts and linear weights were, and move the bias.

    In a stream sorted by class an error only says that the class has changed. So the linear
    members rest during an unlikely streak, and a class's first streak is counted evenly.
    """
    label = int64(step.label)
    classes, hard, error = max(int64(step.classes), label + 1), _FIRST_HARD_COUNT, 0.0
    if statistics.progress[0].streak < math.inf:
        buffers.scores[label, HARD[part]] -= _MARGIN
        hard = _softmax_errors(statistics, buffers, HARD[part], label, classes, _HARD_SCALE)
    if looks_shuffled(statistics.progress[0]):
        error = _softmax_errors(statistics, buffers, LINEAR[part], label, classes, _LINEAR_SCALE)
        if part != HEADER:
            for c in range(classes):
                statistics.bias[c] += _BIAS_RATE * min(amount, _MOST_BIAS_STEPS) * buffers.errors[c]
    return hard, error


@routine
def _new_cell(table: FeatureTable, feature: Struct, label: int) -> np.uint64:
    """Add a feature if need be, and give it a cell for a class, which may move it."""
    key, place = int64(feature.key), int64(feature.place)
    if not place:
        feature.place = place = int64(find(table, key))  # One that was unlearned has its place.
        table.vocabulary[key & (HEADER | PAIR)] += 1
    at = cell_at(table, place, label)
    if not at:
        feature.place = place = add_cell(table, key, place, label)
        at = np.uint64(place + length_at(table, place))
    return at


@routine
def _count(
    table: FeatureTable, features: StructArray, part: int, label: int, update: Struct, mass: float
) -> float:
    """Add an update's counts to a part's features, and their rarities to `mass`, which it gives."""
    count, hard, number = update.count, update.hard, update.number
    for index in range(len(features)):
        feature = features[index]
        if feature.key & HEADER == part:
            at = cell_at(table, int64(feature.place), label)
            cell = table.cells[at if at else _new_cell(table, feature, label)]
            cell.count, cell.hard = cell.count + count, cell.hard + hard
            entry = table.entries[feature.place]
            entry.seen, entry.last = entry.seen + count, number
            mass += rarity(entry)
    return mass


@routine
def learn(
    table: FeatureTable,
    statistics: TextStatistics,
    features: StructArray,
    buffers: TextBuffers,
    step: Struct,
    amount: float,
    made: StructArray,
) -> None:
    """Learn the text that has just been scored, and fill the updates `made`.

    The members that learn from errors take it as `amount` examples, its weight if it is believed.
    """
    label, now, mass = int64(step.label), statistics.progress[0].learned + 1, 0.0
    prefetch(statistics.window, (now + 1) % WINDOW)  # For the next example.
    for part in range(2):
        words = buffers.sizes[0, part] + buffers.sizes[1, part]
        size = words + buffers.sizes[0, part + PAIR] + buffers.sizes[1, part + PAIR]
        update = made[part]
        update.number, update.count, update.hard, update.error = now, step.weight, 0.0, 0.0
        update.changes = statistics.progress[0].changes
        if size == 0:
            continue
        hard, error = _measure_errors(statistics, buffers, part, step, amount)
        update.hard, update.error = amount * hard, amount * error * (error > _NEGLIGIBLE_ERROR)
        statistics.word_totals[label, part] += step.weight * words
        statistics.hard_totals[label, part] += amount * hard * size
        mass = _count(table, features, part, label, update, mass)
        if error > _NEGLIGIBLE_ERROR:
            _update_weights(table, features, part, buffers.errors, error, amount / damping(size))
    statistics.examples[label] += 1.0
    statistics.progress[0].learned = now
    example = statistics.window[now % WINDOW]
    example.key, example.mass, example.label = step.key, mass, label
    example.doubt = 1.0 - amount / step.weight
    sketch = example.sketch
    for at in range(BINS):
        sketch[at] = 0
    for index in range(len(features)):
        if features[index].key & PAIR:  # The words come first.
            break
        add_to_sketch(sketch, int64(features[index].key))


@inline
def update_streak(progress: Struct, examples: Floats, step: Struct, classes: int) -> None:
    """Extend or end the streak. A class's first streak is infinitely unlikely."""
    total = 0.0
    label = int64(step.label)
    progress.changes += label != progress.label and step.action != CORRECT
    if examples[label] == 0:
        progress.streak = math.inf
    elif label == progress.label:
        for c in range(classes):
            total += examples[c]
        progress.streak += math.log(total / examples[label])
    else:
        progress.streak = 0.0
    progress.label = label


@inline
def looks_shuffled(progress: Struct) -> bool:
    """Say whether the latest labels could have come in random order."""
    return bool(progress.streak < _UNLIKELY_STREAK)


@inline
def _less(value: float, taken: float) -> float:
    """Subtract, down to zero. What only rounding has left is zero too."""
    return value - taken if value - taken > _ROUNDING * value else 0.0


@inline
def _unmended(statistics: TextStatistics, update: Struct, rate: float) -> float:
    """Give the share of a wrong step that later examples have yet to make up for.

    Only examples of another class pull back, so time is counted in changes of label.
    """
    return math.exp(-rate * (statistics.progress[0].changes - update.changes))


@inline
def _take_step_back(
    entry: Struct, cells: StructArray, step: Struct, gradient: float, share: float
) -> None:
    """Reverse `_update_weights`. The error is taken to have been in favour of the right label."""
    move = _RATE * gradient / math.sqrt(max(entry.squared_gradients, gradient**2) + _DAMPING)
    entry.squared_gradients = _less(entry.squared_gradients, gradient**2)
    for cell in cells:
        cell.weight += (
            share * move * (int64(cell.label == step.label) - int64(cell.label == step.previous))
        )


@routine
def unlearn_features(
    table: FeatureTable,
    statistics: TextStatistics,
    features: StructArray,
    pairs: bool,
    step: Struct,
    made: StructArray,
) -> None:
    """Take a corrected example away from the words, or the pairs, among the features.

    `made` has its `TEXT_UPDATE`s, unless it is too old. Then its share in a feature is taken to be
    the average one, which is exact for a feature that no other example has had.
    """
    label, now = step.previous, statistics.progress[0].learned
    faded = FADE ** (now // FADE_EVERY - (made[0].number - 1) // FADE_EVERY) if len(made) else 1.0
    headers = 0
    for feature in features:
        headers += feature.key & HEADER
    for feature in features:
        if not feature.place or bool(feature.key & PAIR) != pairs:
            continue
        entry, part = table.entries[feature.place], feature.key & HEADER
        cells, taken, hard = table.cells[run_of(table, int64(feature.place))], 0.0, 0.0
        for cell in cells:
            if cell.label == label and cell.count > 0:
                taken = min(
                    cell.count, faded * made[part].count if len(made) else step.previous_weight
                )
                hard = faded * made[part].hard if len(made) else cell.hard * taken / cell.count
                cell.count = _less(cell.count, taken)
                hard = min(hard, cell.hard) if cell.count > 0 else cell.hard
                cell.hard -= hard
        statistics.hard_totals[label, part] = _less(statistics.hard_totals[label, part], hard)
        if not pairs:
            statistics.word_totals[label, part] = _less(statistics.word_totals[label, part], taken)
        seen, kept = _less(entry.seen, taken), 1.0
        if not len(made) or not seen:
            kept = seen / entry.seen
        elif taken:
            size = headers if part else len(features) - headers
            share = _unmended(statistics, made[part], seen / min(max(now, 1), FADE_EVERY))
            _take_step_back(entry, cells, step, made[part].error / damping(size), share)
        for cell in cells:
            cell.weight *= kept * (cell.count > 0)
        entry.squared_gradients *= kept
        entry.seen = seen
        table.vocabulary[feature.key & (HEADER | PAIR)] -= entry.seen == 0


@inline
def unlearn_example(statistics: TextStatistics, step: Struct, made: StructArray) -> None:
    """Take a corrected example away from its class, the bias and the window."""
    statistics.examples[step.previous] = max(statistics.examples[step.previous] - 1.0, 0.0)
    if not len(made):
        return
    age = statistics.progress[0].learned - made[0].number
    move = _BIAS_RATE * made[0].error * _unmended(statistics, made[0], 1.0 / _BIAS_SPAN)
    statistics.bias[step.previous] -= move
    statistics.bias[step.label] += move
    if age < WINDOW:
        statistics.window[made[0].number % WINDOW].mass = 0.0
