"""The kernel that takes the text model through a run of steps."""

import math

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Floats, Struct, inline, int64, kernel, routine
from streamclf.jit.dispatch import monomorphic
from streamclf.jit.simd import filled, load, maximum, store, where
from streamclf.models.base import CORRECT, LEARN, NO_DOUBT, PADDED, PREDICT, Answers, Steps
from streamclf.models.example_ring import (
    ExampleRing,
    add_example,
    correct_example,
    example_at,
    rows_of,
)
from streamclf.models.label_noise import credence
from streamclf.models.stacker import (
    Logits,
    StackerArrays,
    combine,
    score_members,
    to_logit,
    update_weights,
)
from streamclf.models.stacker_log import (
    ReplayArrays,
    due_examples,
    log_correction,
    log_example,
    open_example,
)
from streamclf.models.text.doubt import judge_familiarity, worst_passage
from streamclf.models.text.extraction import extract_features
from streamclf.models.text.feature_table import FeatureTable, lacks_room
from streamclf.models.text.learning import (
    learn,
    looks_shuffled,
    unlearn_example,
    unlearn_features,
    update_streak,
)
from streamclf.models.text.scoring import (
    length_trust,
    score_features,
    score_similar,
    vote_for_similar,
)
from streamclf.models.text.text_state import (
    COUNTS,
    FADE_EVERY,
    LINEAR,
    MEMBERS,
    PRIOR,
    TextBuffers,
    TextStatistics,
)

_TOKENS, _MEMBERS = limits.TOKENS, len(MEMBERS)
_NUMBERS = np.arange(_MEMBERS, dtype=np.float64)  # The members are taken together, one a lane.
_MOST_NATS = 30.0  # No class is ever further behind the best.
_KNOWN_CLASS = 20  # With fewer examples, too little is known of a class to doubt a label.
_SUSPECT = 0.9  # A passage so likely to be of the positive class keeps its text from passing.
_HALF_TRUST_EXAMPLES = 12.0  # With so many examples, scores count half.


@inline
def _write_logits(
    statistics: TextStatistics,
    buffers: TextBuffers,
    classes: int,
    logits: Logits,
    first_column: int,
) -> None:
    """Write how far each class is behind the best, squashed so as never to overwhelm.

    The prior's logit is one unit lower, and so below zero, for just the classes that took part.
    """
    learned, members = statistics.progress[0].learned + 1.0, load(_NUMBERS, (0,), _MEMBERS)
    trust = where(
        members == PRIOR, filled(1.0, _MEMBERS), learned / (learned + _HALF_TRUST_EXAMPLES)
    )
    of_body = where(members >= COUNTS, members, math.inf) <= LINEAR[0]
    scale = where(of_body, filled(length_trust(statistics, buffers), _MEMBERS), 1.0)
    top = filled(-math.inf, _MEMBERS)
    for c in range(classes):
        if statistics.examples[c] > 0:
            top = maximum(top, load(buffers.scores, (c, 0), _MEMBERS))
    for c in range(classes):
        takes_part = statistics.examples[c] > 0
        behind = scale * (top - load(buffers.scores, (c, 0), _MEMBERS))
        store(buffers.nats, (0,), trust * -_MOST_NATS * behind / (_MOST_NATS + behind))
        own = logits[c, first_column:]
        for member in range(_MEMBERS):
            own[member] = to_logit(buffers.nats[member] if takes_part else 0.0)
        own[PRIOR] -= takes_part


@inline
def _train_stacker(
    stacker: StackerArrays, log: ReplayArrays, buffers: TextBuffers, new: int
) -> None:
    """Learn from the examples that are due, of which so many are `new`."""
    first, end = due_examples(log, new)
    known, proba = buffers.known, buffers.errors
    for number in range(first, end):
        if not open_example(log, number, known):
            continue
        example, logits = example_at(log.ring, number), log.ring.rows[rows_of(log.ring, number)]
        classes, label = len(logits), int64(example.label)
        combine(stacker, 0, logits, known, classes, proba)
        score_members(stacker, logits, known, classes, label)
        weight = example.weight * credence(proba, classes, label, number)
        update_weights(stacker, 0, logits, proba, classes, label, weight)


@inline
def _log_label(
    log: ReplayArrays, stacker: StackerArrays, buffers: TextBuffers, step: Struct, logits: Logits
) -> None:
    for c in range(step.classes):
        buffers.known[c] = logits[c, stacker.columns[PRIOR]] < 0
    log_example(log, step, logits, buffers.known)


@inline
def _unlearn_text(
    table: FeatureTable,
    statistics: TextStatistics,
    updates: ExampleRing,
    buffers: TextBuffers,
    tokens: NDArray[np.uint32],
    step: Struct,
) -> int:
    """Unlearn a text and extract its features again."""
    number = correct_example(updates, step)
    made = updates.rows[rows_of(updates, number)] if number >= 0 else updates.rows[:0]
    # Words go first: once those new to this text are unknown again, its pairs are as they were.
    for pairs in (False, True):
        count = extract_features(table, tokens, buffers)
        unlearn_features(table, statistics, buffers.features[:count], pairs, step, made)
    unlearn_example(statistics, step, made)
    return extract_features(table, tokens, buffers)


@routine
def _answer(
    table: FeatureTable,
    statistics: TextStatistics,
    stacker: StackerArrays,
    buffers: TextBuffers,
    count: int,
    classes: int,
    logits: Logits,
    proba: Floats,
) -> int:
    """Score the `count` features that were extracted, and give the likeliest class."""
    features = buffers.features[:count]
    election = vote_for_similar(table.entries, statistics, features, buffers)
    score_features(table, statistics, features, buffers, classes)
    score_similar(statistics, election, buffers)
    _write_logits(statistics, buffers, classes, logits, int64(stacker.columns[0]))
    return combine(stacker, int64(0), logits, statistics.examples, classes, proba)


@inline
def _is_padded(
    table: FeatureTable,
    statistics: TextStatistics,
    stacker: StackerArrays,
    spare: TextBuffers,
    passage: NDArray[np.uint32],
    classes: int,
    positive: int,
) -> bool:
    """Say whether a text's worst passage is suspect alone."""
    count = extract_features(table, passage, spare)
    _answer(table, statistics, stacker, spare, count, classes, spare.logits, spare.proba)
    return bool(spare.proba[positive] >= _SUSPECT)


@monomorphic
@kernel
def run_text_steps(
    table: FeatureTable,
    statistics: TextStatistics,
    stacker: StackerArrays,
    buffers: TextBuffers,
    spare: TextBuffers,
    log: ReplayArrays,
    updates: ExampleRing,
    steps: Steps,
    answers: Answers,
    positive: int,
    begin: int,
) -> tuple[int, bool]:
    """Take steps from `begin`. Return the next one, and whether the table is to be tended first.

    `positive` is the class slot that padding could hide, or -1.
    """
    for index in range(begin, len(steps.head)):
        step = steps.head[index]
        tokens = steps.tokens[step.first_token : min(step.last_token, step.first_token + _TOKENS)]
        labelled = step.action & (LEARN | CORRECT) != 0 and len(tokens) > 0
        if not labelled and not step.action & PREDICT:
            continue
        classes = max(int64(step.classes), step.label + 1 if labelled else 0)
        count = extract_features(table, tokens, buffers)
        if step.action == CORRECT:
            count = _unlearn_text(table, statistics, updates, buffers, tokens, step)
            log_correction(log, step)
        features = buffers.features[:count]
        logits, proba = buffers.logits, buffers.proba
        if step.action & PREDICT:
            logits, proba = answers.logits[index], answers.proba[index]
        choice = _answer(table, statistics, stacker, buffers, count, classes, logits, proba)
        judge_familiarity(statistics, buffers, tokens, step)
        if step.action & PREDICT:
            step.choice = choice
            if step.doubt == NO_DOUBT and 0 <= positive < classes and proba[positive] < _SUSPECT:
                first, last = worst_passage(table, statistics, buffers, tokens, positive)
                if first < last and _is_padded(
                    table, statistics, stacker, spare, tokens[first:last], classes, positive
                ):
                    step.doubt = PADDED
        if labelled:
            update_streak(statistics.progress[0], statistics.examples, step, classes)
            is_new = step.action & LEARN != 0 and looks_shuffled(statistics.progress[0])
            if is_new:  # A late label teaches from what the members said at the time.
                is_late = step.action == LEARN and step.origin >= 0
                then = answers.logits[step.origin] if is_late else logits
                _log_label(log, stacker, buffers, step, then)
            _train_stacker(stacker, log, buffers, int64(is_new))
            amount = step.weight
            if (
                statistics.examples[step.label] >= _KNOWN_CLASS
                and statistics.progress[0].streak < math.inf
            ):
                amount *= credence(
                    proba, classes, int64(step.label), statistics.progress[0].learned
                )
            made = updates.rows[rows_of(updates, add_example(updates, step, int64(2)))]
            learn(table, statistics, features, buffers, step, amount, made)
            if lacks_room(table) or statistics.progress[0].learned % FADE_EVERY == 0:
                return index + 1, True
    return len(steps.head), False
