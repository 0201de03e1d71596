"""The kernel that takes naive Bayes through a run of steps."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.bayes.categories import count_categories, score_categories
from streamclf.models.bayes.counts import Counts, has_room
from streamclf.models.bayes.numbers import learn_numbers, move_numbers, score_numbers
from streamclf.models.bayes.scores import (
    FACTOR,
    LEAST_ALPHA,
    LOG,
    SCRATCH,
    SMALL,
    SQUARE,
    clear,
    multiply,
    settle,
)
from streamclf.models.bayes.words import (
    BERNOULLI,
    COMPLEMENT,
    Words,
    can_learn,
    count_words,
    score_silence,
    score_words,
    take_text,
)
from streamclf.models.moments import gather

WEIGH = 8
"""An action of this model's own: answer with the log-likelihoods of what is present."""

_NEVER = -1e300  # Finite, so that differences are not NaN.
HEAVIEST = 1e200
KIND = struct_dtype(
    examples=np.float64,
    recent=np.float64,  # the examples, faded
    texts=np.float64,
    weight=np.float64,  # what the newest example counts; it grows, so that the older ones fade
)
"""A class."""


class Bayes(NamedTuple):
    kinds: StructArray  # [class]
    columns: StructArray  # [quad]
    cells: StructArray  # [class, quad]


class Rules(NamedTuple):
    alpha: float
    fading: float
    sharpest: float  # the inverse of the variance floor
    fixed: Floats  # [class]: its fixed prior, or zero
    unfixed: float  # the probability that the other classes share
    scores: Floats  # scratch
    quads: StructArray  # scratch


@kernel
def take_steps(
    head: StructArray,
    values: StructArray,
    tokens: NDArray[np.uint32],
    proba: Floats,
    start: int,
    model: Bayes,
    rules: Rules,
    categories: Counts,
    words: Words | None,
) -> int:
    """Take the steps from `start` on. Stops at, and returns, one that needs more room."""
    for index in range(start, len(head)):
        step = head[index]
        label = int64(step.label)
        previous = step.previous if step.action & CORRECT else label
        if step.action & (LEARN | CORRECT) and not (
            model.kinds[label].weight < HEAVIEST
            and has_room(categories, step.last - step.first)
            and can_learn(words, step, previous)
        ):
            return index
        own = values[step.first : step.last]
        quads = rules.quads[: gather(own, rules.quads) if step.action else 0]
        if step.action & (PREDICT | WEIGH):
            _score(own, quads, int64(step.classes), model, rules, categories)
            _score_text(step, tokens, model.kinds, rules, words)
            if step.action & PREDICT:
                _add_priors(step, model.kinds, rules, words)
                step.choice = _answer(model.kinds, rules, step.classes, proba, index)
            else:
                _weigh(model.kinds, rules.scores, step.classes, proba, index)
        if step.action & (LEARN | CORRECT):
            _count_example(step, model.kinds, rules.fading, label, previous)
            _learn(step, own, quads, model, 1.0 - rules.fading, categories)
            _learn_text(step, tokens, model.kinds, words, label, previous)
    return len(head)


@inline
def _score(
    own: StructArray,
    quads: StructArray,
    classes: int,
    model: Bayes,
    rules: Rules,
    categories: Counts,
) -> None:
    clear(rules.scores, classes)
    score_numbers(model.columns, model.cells, quads, rules.sharpest, rules.scores, classes)
    if categories.used[0]:
        score_categories(categories, model.kinds[:classes], own, rules.alpha, rules.scores)


@inline
def _score_text(
    step: Struct, tokens: NDArray[np.uint32], kinds: StructArray, rules: Rules, words: Words | None
) -> None:
    if words is not None and step.first_token < step.last_token:
        size = take_text(words, tokens[step.first_token : step.last_token])
        text = words.current.tokens[:size]
        score_words(words, kinds[: step.classes], text, rules.alpha, rules.scores)
        if words.style == BERNOULLI and step.action & PREDICT:
            score_silence(words, kinds[: step.classes], rules.alpha, rules.scores)


@inline
def _add_priors(step: Struct, kinds: StructArray, rules: Rules, words: Words | None) -> None:
    # Complement naive Bayes exists to undo the pull of the larger classes.
    even = False
    if words is not None:
        even = words.style == COMPLEMENT and step.first_token < step.last_token
    total = 0.0
    for label in range(step.classes):
        share = 1.0 if even else max(kinds[label].recent, 1.0)
        rules.scores[SCRATCH, label] = share
        if kinds[label].examples > 0 and rules.fixed[label] == 0:
            total += share
    each = rules.unfixed / max(total, 1.0)
    for label in range(step.classes):
        fixed = rules.fixed[label]
        multiply(rules.scores, label, fixed if fixed > 0 else each * rules.scores[SCRATCH, label])


@inline
def _answer(kinds: StructArray, rules: Rules, classes: int, proba: Floats, row: int) -> int:
    """Turn the scores into probabilities, and return the likeliest class."""
    scores = rules.scores
    top = -np.inf
    for label in range(classes):
        if kinds[label].examples > 0:
            top = max(top, scores[LOG, label])
    choice, best, total = -1, 0.0, 0.0
    for label in range(classes):
        odds = 0.0
        below = scores[LOG, label] - top
        if kinds[label].examples > 0 and below > -700:
            odds = math.exp(below) * scores[FACTOR, label] * math.sqrt(scores[SQUARE, label])
        if odds > best:
            choice, best = label, odds
        scores[SCRATCH, label] = odds
        total += odds
    impossible = SMALL * total if rules.alpha == LEAST_ALPHA else 0.0
    for label in range(classes):
        odds = scores[SCRATCH, label]
        proba[row, label] = odds / total if odds > impossible else 0.0
    return choice


@inline
def _weigh(kinds: StructArray, scores: Floats, classes: int, logs: Floats, row: int) -> None:
    for label in range(classes):
        settle(scores, label)
        logs[row, label] = scores[LOG, label] if kinds[label].examples > 0 else _NEVER


@inline
def _count_example(
    step: Struct, kinds: StructArray, fading: float, label: int, previous: int
) -> None:
    if step.action & CORRECT:
        kinds[previous].examples = max(kinds[previous].examples - 1.0, 0.0)
        kinds[previous].recent = max(kinds[previous].recent - 1.0, 0.0)
    if fading > 0:
        kinds[label].weight /= 1.0 - fading
        # At this rate the priors remember as far back as classes of equal size do.
        known = 0
        for slot in range(step.classes):
            known += kinds[slot].examples > 0
        keep = 1.0 - fading / max(known, 1)
        for slot in range(step.classes):
            kinds[slot].recent *= keep
    kinds[label].examples += 1.0
    kinds[label].recent += 1.0


@inline
def _learn(
    step: Struct, own: StructArray, quads: StructArray, model: Bayes, keep: float, counts: Counts
) -> None:
    label, previous = int64(step.label), int64(step.previous)
    if step.action & CORRECT:
        move_numbers(model.cells, quads, previous, label, keep)
        count_categories(counts, own, previous, -model.kinds[previous].weight)
    else:
        learn_numbers(model.columns, model.cells, quads, label, keep)
    count_categories(counts, own, label, model.kinds[label].weight)


@inline
def _learn_text(
    step: Struct,
    tokens: NDArray[np.uint32],
    kinds: StructArray,
    words: Words | None,
    label: int,
    previous: int,
) -> None:
    if words is not None and step.first_token < step.last_token:
        size = take_text(words, tokens[step.first_token : step.last_token])
        text = words.current.tokens[:size]
        if step.action & CORRECT:
            count_words(words, kinds, text, previous, -1.0)
        count_words(words, kinds, text, label, 1.0)
