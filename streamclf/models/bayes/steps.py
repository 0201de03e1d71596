"""The kernel that takes naive Bayes through a run of steps."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.models.base import CORRECT, LEARN, PREDICT, UNKNOWN, doubt_about_text
from streamclf.models.bayes.bag_of_words import (
    BERNOULLI,
    COMPLEMENT,
    BagOfWords,
    can_learn,
    count_words,
    load_text,
    score_absent_words,
    score_words,
)
from streamclf.models.bayes.categorical import count_categories, score_categories
from streamclf.models.bayes.count_table import CountTable, has_room
from streamclf.models.bayes.gaussian import learn_numbers, move_numbers, score_numbers
from streamclf.models.bayes.likelihoods import (
    FACTOR,
    LOG,
    MIN_ALPHA,
    SCRATCH,
    SMALL,
    SQUARE,
    fold_into_log,
    multiply,
    reset_scores,
)
from streamclf.models.moments import pack_numbers

LOG_LIKELIHOOD = 8
"""An action of this model's own: answer with the log-likelihoods of what is present."""
MAX_WEIGHT = 1e200
"""A class's counts are rescaled when its `weight` reaches this, well before they overflow."""

_IMPOSSIBLE = -1e300  # The log-likelihood of an absent class: finite, so no difference is NaN.
_LEAST_SHARE = 1e-30  # A class's prior is in proportion to no less than this weight.
_UNDERFLOW = -700  # The exponential of anything less is as good as zero.

CLASS_STATS = struct_dtype(
    examples=np.float64,  # how many the class has; with none it is absent
    faded_examples=np.float64,  # their weight, with fading, which gives the prior
    texts=np.float64,  # the weight of those that had text
    weight=np.float64,  # what the newest example counts; it grows, so that the older ones fade
)


class BayesStats(NamedTuple):
    """What has been learned, apart from the counts of categories and tokens."""

    class_stats: StructArray  # [class]
    columns: StructArray  # [pack], of `POOLED_MOMENTS`
    class_moments: StructArray  # [class, pack]


class BayesSettings(NamedTuple):
    """The settings as the kernel needs them, and its reusable buffers."""

    alpha: float  # what smoothing adds to each count
    fading: float  # the share of a class's past that each new example of it erases
    max_precision: float  # the inverse of the variance floor
    fixed_priors: Floats  # [class]: its fixed prior, or zero
    free_prior: float  # the probability that the other classes share
    scores: Floats  # a buffer, which `likelihoods` describes
    packs: StructArray  # a buffer for a step's `PACKED_NUMBERS`


@kernel
def run_steps(
    head: StructArray,
    values: StructArray,
    tokens: NDArray[np.uint32],
    proba: Floats,
    start: int,
    model: BayesStats,
    settings: BayesSettings,
    categories: CountTable,
    words: BagOfWords | None,
) -> int:
    """Run the steps from `start` on. Stops at, and returns, one that needs more room."""
    for index in range(start, len(head)):
        step = head[index]
        label = int64(step.label)
        previous = step.previous if step.action & CORRECT else label
        if step.action & (LEARN | CORRECT) and not (
            model.class_stats[label].weight < MAX_WEIGHT
            and has_room(categories, step.last - step.first)
            and can_learn(words, step, previous)
        ):
            return index
        own = values[step.first : step.last if step.action else step.first]
        used, has_categories = pack_numbers(own, settings.packs)
        packs, own = settings.packs[:used], own[: len(own) * has_categories]  # Only they need it.
        if step.action & (PREDICT | LOG_LIKELIHOOD):
            _score(own, packs, int64(step.classes), model, settings, categories)
            _score_text(step, tokens, model.class_stats, settings, words)
            if step.action & PREDICT:
                _add_priors(step, model.class_stats, settings, words)
                step.choice = _write_probabilities(
                    model.class_stats, settings, step.classes, proba, index
                )
            else:
                _write_log_likelihoods(
                    model.class_stats, settings.scores, step.classes, proba, index
                )
        if step.action & (LEARN | CORRECT):
            _count_example(step, model.class_stats, settings.fading, label, previous)
            _learn(step, own, packs, model, 1.0 - settings.fading, categories)
            _learn_text(step, tokens, model.class_stats, words, label, previous)
    return len(head)


@inline
def _score(
    own: StructArray,
    packs: StructArray,
    classes: int,
    model: BayesStats,
    settings: BayesSettings,
    categories: CountTable,
) -> None:
    """Start the scores with the evidence of a step's numbers and categories."""
    reset_scores(settings.scores, classes)
    score_numbers(
        model.columns, model.class_moments, packs, settings.max_precision, settings.scores, classes
    )
    if categories.used[0]:
        score_categories(
            categories, model.class_stats[:classes], own, settings.alpha, settings.scores
        )


@inline
def _score_text(
    step: Struct,
    tokens: NDArray[np.uint32],
    class_stats: StructArray,
    settings: BayesSettings,
    words: BagOfWords | None,
) -> None:
    """Multiply in the evidence of a step's text."""
    if words is not None and step.first_token < step.last_token:
        size = load_text(words, tokens[step.first_token : step.last_token])
        text = words.current.tokens[:size]
        in_use = class_stats[: step.classes]
        known = score_words(words, in_use, text, settings.alpha, settings.scores)
        if step.doubt == UNKNOWN:
            step.doubt = doubt_about_text(known, 2 * known < size)
        if words.style == BERNOULLI and step.action & PREDICT:
            score_absent_words(words, class_stats[: step.classes], settings.alpha, settings.scores)


@inline
def _add_priors(
    step: Struct, class_stats: StructArray, settings: BayesSettings, words: BagOfWords | None
) -> None:
    """Multiply each class's prior into its score."""
    # Complement naive Bayes exists to undo the pull of the larger classes.
    even = False
    if words is not None:
        even = words.style == COMPLEMENT and step.first_token < step.last_token
    total, least = 0.0, 1.0 if settings.fading else _LEAST_SHARE
    for label in range(step.classes):
        share = 1.0 if even else max(class_stats[label].faded_examples, least)
        settings.scores[SCRATCH, label] = share
        if class_stats[label].examples > 0 and settings.fixed_priors[label] == 0:
            total += share
    each = settings.free_prior / max(total, least)
    for label in range(step.classes):
        fixed = settings.fixed_priors[label]
        prior = fixed if fixed > 0 else each * settings.scores[SCRATCH, label]
        multiply(settings.scores, label, prior)


@inline
def _write_probabilities(
    class_stats: StructArray, settings: BayesSettings, classes: int, proba: Floats, row: int
) -> int:
    """Turn the scores into probabilities, and return the likeliest class."""
    scores = settings.scores
    top = -np.inf
    for label in range(classes):
        if class_stats[label].examples > 0:
            top = max(top, scores[LOG, label])
    choice, best, total = -1, 0.0, 0.0
    for label in range(classes):
        odds = 0.0
        below = scores[LOG, label] - top
        if class_stats[label].examples > 0 and below > _UNDERFLOW:
            odds = math.exp(below) * scores[FACTOR, label] * math.sqrt(scores[SQUARE, label])
        if odds > best:
            choice, best = label, odds
        scores[SCRATCH, label] = odds
        total += odds
    impossible = SMALL * total if settings.alpha == MIN_ALPHA else 0.0
    for label in range(classes):
        odds = scores[SCRATCH, label]
        proba[row, label] = odds / total if odds > impossible else 0.0
    return choice


@inline
def _write_log_likelihoods(
    class_stats: StructArray, scores: Floats, classes: int, logs: Floats, row: int
) -> None:
    """Answer a `LOG_LIKELIHOOD` step."""
    for label in range(classes):
        fold_into_log(scores, label)
        logs[row, label] = scores[LOG, label] if class_stats[label].examples > 0 else _IMPOSSIBLE


@inline
def _count_example(
    step: Struct, class_stats: StructArray, fading: float, label: int, previous: int
) -> None:
    """Count an example towards its class's prior, or move it there from `previous`."""
    if step.action & CORRECT:
        class_stats[previous].examples = max(class_stats[previous].examples - 1.0, 0.0)
        left = class_stats[previous].faded_examples - step.previous_weight
        class_stats[previous].faded_examples = max(left, 0.0)
    if fading > 0:
        class_stats[label].weight /= 1.0 - fading
        # At this rate the priors remember as far back as classes of equal size do.
        known = 0
        for slot in range(step.classes):
            known += class_stats[slot].examples > 0
        keep = 1.0 - fading / max(known, 1)
        for slot in range(step.classes):
            class_stats[slot].faded_examples *= keep
    class_stats[label].examples += 1.0
    class_stats[label].faded_examples += step.weight


@inline
def _learn(
    step: Struct,
    own: StructArray,
    packs: StructArray,
    model: BayesStats,
    keep: float,
    counts: CountTable,
) -> None:
    """Learn a step's numbers and categories, or move them to the corrected class."""
    label, previous = int64(step.label), int64(step.previous)
    if step.action & CORRECT:
        move_numbers(model.class_moments, packs, step, keep)
        withdrawn = step.previous_weight * model.class_stats[previous].weight
        count_categories(counts, own, previous, -withdrawn)
    else:
        learn_numbers(model.columns, model.class_moments, packs, step, keep)
    count_categories(counts, own, label, step.weight * model.class_stats[label].weight)


@inline
def _learn_text(
    step: Struct,
    tokens: NDArray[np.uint32],
    class_stats: StructArray,
    words: BagOfWords | None,
    label: int,
    previous: int,
) -> None:
    """Learn a step's text, or move it to the corrected class."""
    if words is not None and step.first_token < step.last_token:
        size = load_text(words, tokens[step.first_token : step.last_token])
        text = words.current.tokens[:size]
        if step.action & CORRECT:
            count_words(words, class_stats, text, previous, -step.previous_weight)
        count_words(words, class_stats, text, label, step.weight)
