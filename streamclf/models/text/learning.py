"""How an example changes the members, and how a wrong label is taken back."""

import math

import numpy as np

from streamclf.jit import Struct, StructArray, inline, int64, routine
from streamclf.models.text.evidence import damping, rarity
from streamclf.models.text.lexicon import HEADER, PAIR, Lexicon, cell_for, find
from streamclf.models.text.memory import HARD, LINEAR, WINDOW, Desk, Memory

_RATE = 0.45
_BIAS_RATE = 0.1
_SETTLED = 0.05  # A smaller error leaves the linear weights alone.
_ENERGY_FADE = 0.01
_SHARPNESS, _HARD_SHARPNESS = 1.5, 0.55  # What a member's evidence is worth when it stands alone.
_MARGIN = 2.0  # Hard counts go on growing until the right class leads by about so many nats.
_UNJUDGED = 0.5  # The hard count of an example that nothing could have been wrong about.


@routine
def _errors(
    memory: Memory, desk: Desk, member: int, label: int, classes: int, sharpness: float
) -> float:
    """Fill `desk.errors` with the truth less the member's probabilities; returns the label's."""
    errors, top, total = desk.errors, -math.inf, 0.0
    for c in range(classes):
        takes_part = memory.examples[c] > 0 or c == label
        errors[c] = desk.evidence[c, member] * sharpness if takes_part else -math.inf
        top = max(top, errors[c])
    for c in range(classes):
        errors[c] = 1.0 if errors[c] == top else math.exp(errors[c] - top)
        total += errors[c]
    for c in range(classes):
        errors[c] = (c == label) - errors[c] / total
    return float(errors[label])


@inline
def _descend(lexicon: Lexicon, entry: Struct, desk: Desk, error: float, scale: float) -> None:
    """An AdaGrad step that forgets slowly, so that old words can still change their meaning."""
    entry.energy = entry.energy * (1.0 - _ENERGY_FADE * error) + (scale * error) ** 2
    step = _RATE * scale / math.sqrt(entry.energy + 1e-3)
    for at in range(entry.first, entry.first + entry.size):
        lexicon.cells[at].weight += step * desk.errors[lexicon.cells[at].label]


@inline
def _judge_part(
    memory: Memory, desk: Desk, part: int, label: int, classes: int
) -> tuple[float, float]:
    """How wrong a part's hard counts and linear weights were. Moves the bias.

    In a stream sorted by class an error only says that the class has changed. So the linear
    members rest during an unlikely streak, and a class's first streak is counted evenly.
    """
    hard, error = _UNJUDGED, 0.0
    if memory.clock[0].streak < math.inf:
        desk.evidence[label, HARD + 2 * part] -= _MARGIN
        hard = _errors(memory, desk, HARD + 2 * part, label, classes, _HARD_SHARPNESS)
    if shuffled(memory):
        error = _errors(memory, desk, LINEAR + 2 * part, label, classes, _SHARPNESS)
        if part != HEADER:
            for c in range(classes):
                memory.bias[c] += _BIAS_RATE * desk.errors[c]
    return hard, error


@inline
def _count(lexicon: Lexicon, feature: Struct, label: int, hard: float, now: int) -> Struct:
    """Add an example to a feature; returns its entry."""
    slot = np.uint64(feature.slot)
    if not feature.known:  # An earlier feature may have taken the slot.
        slot = find(lexicon.entries, feature.key)
        lexicon.vocabulary[feature.key & (HEADER | PAIR)] += 1
    entry = lexicon.entries[slot]
    entry.key, entry.last = feature.key, now
    entry.seen += 1
    cell = cell_for(lexicon, entry, label)
    cell.count += 1
    cell.hard += hard
    return entry


@routine
def learn(
    lexicon: Lexicon, memory: Memory, features: StructArray, desk: Desk, step: Struct, classes: int
) -> None:
    """Learn the text that has just been weighed."""
    label, now, mass = int64(step.label), memory.clock[0].learned + 1, 0.0
    for part in range(2):
        words = desk.sizes[0, part] + desk.sizes[1, part]
        size = words + desk.sizes[0, part + PAIR] + desk.sizes[1, part + PAIR]
        if size == 0:
            continue
        hard, error = _judge_part(memory, desk, part, label, classes)
        memory.words[label, part] += words
        memory.hard[label, part] += hard * size
        for index in range(len(features)):
            if features[index].key & HEADER == part:
                entry = _count(lexicon, features[index], label, hard, now)
                mass += rarity(entry)
                if error > _SETTLED:
                    _descend(lexicon, entry, desk, error, 1.0 / damping(size))
    memory.examples[label] += 1.0
    memory.clock[0].learned = now
    example = memory.window[now % WINDOW]
    example.key, example.mass, example.label = step.key, mass, label


@inline
def follow(memory: Memory, label: int, classes: int) -> None:
    """Note the next label in the streak. A class's first streak is infinitely unlikely."""
    clock, total = memory.clock[0], 0.0
    if memory.examples[label] == 0:
        clock.streak = math.inf
    elif label == clock.label:
        for c in range(classes):
            total += memory.examples[c]
        clock.streak += math.log(total / memory.examples[label])
    else:
        clock.streak = 0.0
    clock.label = label


@inline
def shuffled(memory: Memory) -> bool:
    """Whether the latest labels could have come in random order."""
    return bool(memory.clock[0].streak < 9.0)


@routine
def unlearn(
    lexicon: Lexicon, memory: Memory, features: StructArray, pairs: bool, label: int
) -> None:
    """Take one example of a class away from the words, or the pairs, among the features.

    Its part in what is not a plain count is taken to be the average one, which is exact for a
    feature that no other example has had.
    """
    for feature in features:
        if not feature.known or bool(feature.key & PAIR) != pairs:
            continue
        entry, part = lexicon.entries[feature.slot], feature.key & HEADER
        taken = 0.0
        for at in range(entry.first, entry.first + entry.size):
            cell = lexicon.cells[at]
            if cell.label == label and cell.count > 0:
                taken = min(float(cell.count), 1.0)
                hard = cell.hard * (taken / cell.count)
                memory.hard[label, part] = max(memory.hard[label, part] - hard, 0.0)
                cell.hard -= hard
                cell.count -= taken
        if not pairs:
            memory.words[label, part] = max(memory.words[label, part] - taken, 0.0)
        left = max(1.0 - taken / entry.seen, 0.0)
        for at in range(entry.first, entry.first + entry.size):
            lexicon.cells[at].weight *= left
        entry.energy *= left
        entry.seen = max(entry.seen - taken, 0.0)
        lexicon.vocabulary[feature.key & (HEADER | PAIR)] -= entry.seen == 0
