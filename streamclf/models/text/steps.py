"""The text model's kernel: a run of steps."""

import math

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Floats, Struct, StructArray, inline, int64, kernel
from streamclf.models.base import CORRECT, LEARN, PREDICT, Answers, Steps
from streamclf.models.stacker import Evidence, Stacker, adjust, judge, mix, quantise
from streamclf.models.text.evidence import gather, recall, weigh
from streamclf.models.text.learning import follow, learn, shuffled, unlearn
from streamclf.models.text.lexicon import Lexicon, crowded, has_room
from streamclf.models.text.memory import PAIRS, PRIOR, Desk, Memory

FINISHED, AGED = -1, 0
FADE_EVERY = 1 << 15

_TOKENS = limits.TOKENS
_MOST_NATS = 30.0
_LEAST_WEIGHT = 0.03  # A long spell of noise must not turn a member's meaning round.
_NOVICE = 12.0  # With so many examples, evidence counts half.


@inline
def _record(memory: Memory, desk: Desk, classes: int, logits: Evidence) -> None:
    """Write the evidence for the stacker: behind the best class, and never overwhelming."""
    learned = memory.clock[0].learned + 1.0
    for member in range(desk.evidence.shape[1]):
        trust, top = 1.0 if member == PRIOR else learned / (learned + _NOVICE), -math.inf
        for c in range(classes):
            if memory.examples[c] > 0:
                top = max(top, desk.evidence[c, member])
        for c in range(classes):
            behind = top - desk.evidence[c, member] if memory.examples[c] > 0 else 0.0
            logits[c, member] = quantise(-trust * _MOST_NATS * behind / (_MOST_NATS + behind))


@inline
def _room_lacking(lexicon: Lexicon, features: StructArray, unforeseen: int, classes: int) -> int:
    """Zero if the features, and so many more, can be learned; or else the cells that takes."""
    entries, cells = len(features) + unforeseen, unforeseen * 2 * classes
    if has_room(lexicon, entries, entries * 2 * classes):
        return 0
    for feature in features:
        cells += 2 * lexicon.entries[feature.slot].size + 2
    return 0 if has_room(lexicon, entries, cells) else cells


@inline
def _answer(
    memory: Memory, stacker: Stacker, desk: Desk, step: Struct, logits: Evidence, proba: Floats
) -> None:
    _record(memory, desk, step.classes, logits)
    choice = mix(stacker, 0, logits, memory.examples, step.classes, proba)
    if step.action & PREDICT:
        step.choice = choice


@inline
def _stack(stacker: Stacker, desk: Desk, step: Struct, answers: Answers, index: int) -> None:
    """Teach the stacker; for a late label, from what the members said at the time."""
    logits, proba = answers.logits[index], answers.proba[index]
    if _is_late(step):
        logits, proba = answers.logits[step.origin], desk.errors
        mix(stacker, 0, logits, answers.proba[step.origin], step.classes, proba)
    judge(stacker, logits, proba, step.classes, step.label)
    adjust(stacker, 0, logits, proba, step.classes, step.label)
    for member in range(PRIOR + 1, stacker.weight.shape[1]):
        stacker.weight[0, member] = max(stacker.weight[0, member], _LEAST_WEIGHT)


@inline
def _is_late(step: Struct) -> bool:
    return bool(step.action == LEARN and step.origin >= 0)


@inline
def _take_back(
    lexicon: Lexicon, memory: Memory, desk: Desk, tokens: NDArray[np.uint32], label: int
) -> int:
    """Unlearn a text and gather its features again."""
    # Words go first: once those new to this text are unknown again, its pairs are as they were.
    for pairs in (False, True):
        count = gather(lexicon, tokens, desk)
        unlearn(lexicon, memory, desk.features[:count], pairs, label)
    memory.examples[label] = max(memory.examples[label] - 1.0, 0.0)
    return gather(lexicon, tokens, desk)


@kernel
def run(
    lexicon: Lexicon,
    memory: Memory,
    stacker: Stacker,
    desk: Desk,
    steps: Steps,
    answers: Answers,
    begin: int,
) -> tuple[int, int]:
    """Take steps from `begin`, and return the next one with the reason for stopping.

    That is `FINISHED`, `AGED` if features are due to fade or be dropped, or the cells it lacks.
    """
    for index in range(begin, len(steps.head)):
        step = steps.head[index]
        tokens = steps.tokens[step.first_token : min(step.last_token, step.first_token + _TOKENS)]
        teaches = step.action & (LEARN | CORRECT) != 0 and len(tokens) > 0
        if not teaches and not step.action & PREDICT:
            continue
        classes = max(int64(step.classes), step.label + 1 if teaches else 0)
        count = gather(lexicon, tokens, desk)
        if teaches:
            unforeseen = PAIRS if step.action == CORRECT else 0  # Unlearning changes the pairs.
            lacking = _room_lacking(
                lexicon, desk.features[:count], unforeseen, len(memory.examples)
            )
            if lacking > 0:
                return index, lacking
        if step.action == CORRECT:
            count = _take_back(lexicon, memory, desk, tokens, step.previous)
        features = desk.features[:count]
        weigh(lexicon, memory, features, desk, classes)
        if step.action != CORRECT and not _is_late(step):
            recall(lexicon.entries, memory, features, desk)
            _answer(memory, stacker, desk, step, answers.logits[index], answers.proba[index])
        if teaches:
            follow(memory, step.label, classes)
            if step.action != CORRECT and shuffled(memory):
                _stack(stacker, desk, step, answers, index)
            learn(lexicon, memory, features, desk, step, classes)
            if crowded(lexicon) or memory.clock[0].learned % FADE_EVERY == 0:
                return index + 1, AGED
    return len(steps.head), FINISHED
