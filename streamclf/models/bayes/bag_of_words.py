"""Text, as multinomial, Bernoulli or complement naive Bayes.

The first two are the event models of McCallum and Nigam (1998), and the third is from Rennie et
al. (2003). Each class first gets the score that it would have if it had seen none of the event's
known tokens. The classes that did see a token then correct that. Unknown tokens are no evidence.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Floats, Struct, StructArray, inline, int64, routine, struct_dtype
from streamclf.models.bayes.count_table import CountTable, add_count, first_entry, has_room, in_use
from streamclf.models.bayes.likelihoods import LOG, multiply
from streamclf.models.token_sets import TokenSet, fill_set, new_token_set

STYLES = ("multinomial", "bernoulli", "complement")
MULTINOMIAL, BERNOULLI, COMPLEMENT = range(3)

COUNT_OF_COUNTS = struct_dtype(
    count=np.float64,  # a *level*: a count that some token has in a class
    tokens=np.int64,  # how many tokens have it
)
"""Bernoulli needs a sum over the whole vocabulary. It is taken over the few levels instead."""
ABSENCE_SUM = struct_dtype(
    levels=np.int64,  # how many levels the class has
    log_absent=np.float64,  # that sum, or NaN if it is out of date
)


class BagOfWords(NamedTuple):
    """The counts of tokens, which are saved, and what is derived from them."""

    counts: CountTable  # with one column
    levels: StructArray  # [class, level], by rising count; empty unless the style is Bernoulli
    summary: StructArray  # [class], of `ABSENCE_SUM`
    style: int  # a place in `STYLES`
    current: TokenSet  # the text that `load_text` was last given


def new_bag(counts: CountTable, style: int) -> BagOfWords:
    """Make a bag of these counts, and derive all that follows from them."""
    summary = np.zeros(counts.totals.shape[1], ABSENCE_SUM)
    summary["log_absent"] = np.nan
    entries = in_use(counts)[: None if style == BERNOULLI else 0]
    entries = entries[entries["count"] > 0]
    found = [
        np.unique(entries["count"][entries["label"] == label], return_counts=True)
        for label in range(len(summary))
    ]
    summary["levels"] = [len(values) for values, _ in found]
    levels = np.zeros((len(summary), 4 * summary["levels"].max(initial=0) + 8), COUNT_OF_COUNTS)
    for row, (values, tokens) in zip(levels, found, strict=True):
        row["count"][: len(values)], row["tokens"][: len(values)] = values, tokens
    return BagOfWords(counts, levels, summary, style, new_token_set(limits.TOKENS))


@routine
def load_text(words: BagOfWords, tokens: NDArray[np.uint32]) -> int:
    """Make a text the current one, and return its size. Bernoulli ignores repeats."""
    if words.style == BERNOULLI:
        return fill_set(words.current, tokens)
    size = min(len(tokens), len(words.current.tokens))
    for at in range(size):
        words.current.tokens[at] = tokens[at]
    return size


@inline
def can_learn(words: BagOfWords | None, step: Struct, previous: int) -> bool:
    """Tell whether there is room to learn or correct the step's text."""
    tokens = step.last_token - step.first_token
    if words is None:
        return bool(tokens == 0)
    # One text can split every level in two.
    levels = max(words.summary[step.label].levels, words.summary[previous].levels)
    return has_room(words.counts, tokens) and bool(2 * levels + 2 <= words.levels.shape[1])


@routine
def count_words(
    words: BagOfWords,
    class_stats: StructArray,
    tokens: NDArray[np.uint32],
    label: int,
    weight: float,
) -> None:
    """Add a text to a class or, with a negative `weight`, take it away."""
    class_stats[label].texts = max(class_stats[label].texts + weight, 0.0)
    words.summary[label].log_absent = np.nan
    amount = weight * class_stats[label].weight
    for at in range(len(tokens)):
        key = np.uint64(tokens[at])
        before = add_count(words.counts, key, int64(0), label, amount)
        if words.style == BERNOULLI:
            _update_level(words, label, before + amount, int64(1))
            _update_level(words, label, before, int64(-1))


@routine
def _update_level(words: BagOfWords, label: int, count: float, change: int) -> None:
    """Change the number of tokens that have this count in the class."""
    if count <= 0:
        return
    levels, size = words.levels[label], words.summary[label].levels
    at, end = 0, size
    while at < end:
        middle = (at + end) >> 1
        if levels[middle].count < count:
            at = middle + 1
        else:
            end = middle
    if at == size or levels[at].count != count:
        for later in range(size, at, -1):
            levels[later] = levels[later - 1]
        levels[at].count, levels[at].tokens = count, 0
        size += 1
    levels[at].tokens += change
    if levels[at].tokens == 0:
        size -= 1
        for later in range(at, size):
            levels[later] = levels[later + 1]
    words.summary[label].levels = size


@routine
def score_words(
    words: BagOfWords,
    class_stats: StructArray,
    tokens: NDArray[np.uint32],
    alpha: float,
    scores: Floats,
) -> int:
    """Multiply the evidence of the tokens that are present into `scores`; count the known ones."""
    known = 0
    for at in range(len(tokens)):
        first = first_entry(words.counts, np.uint64(tokens[at]))
        if first >= 0:
            known += 1
            _score_token(words, class_stats, first, alpha, scores)
    if known == 0:
        return 0
    totals = words.counts.totals
    smoothing = alpha * words.counts.distinct_keys[0]
    all_classes = 0.0
    for label in range(len(class_stats)):
        all_classes += totals[0, label] / class_stats[label].weight
    for label in range(len(class_stats)):
        own = totals[0, label] / class_stats[label].weight
        if words.style == MULTINOMIAL:
            unseen = alpha / (own + smoothing)
        elif words.style == BERNOULLI:
            unseen = alpha / (class_stats[label].texts + alpha)
        else:
            unseen = max(all_classes - own, 0.0) + smoothing
        scores[LOG, label] += known * math.log(unseen)
    return known


@inline
def _score_token(
    words: BagOfWords, class_stats: StructArray, first: int, alpha: float, scores: Floats
) -> None:
    """Correct the scores of the classes that have seen a token, whose entries begin at `first`."""
    entries = words.counts.entries
    all_classes = 0.0
    at = first
    while words.style == COMPLEMENT and at >= 0:
        all_classes += entries[at].count / class_stats[entries[at].label].weight
        at = entries[at].next
    at = first
    while at >= 0:
        label = int64(entries[at].label)
        count = entries[at].count / class_stats[label].weight
        if words.style == COMPLEMENT:
            factor = (all_classes + alpha) / (max(all_classes - count, 0.0) + alpha)
        else:
            factor = 1.0 + count / alpha
        if words.style == BERNOULLI:
            texts = class_stats[label].texts
            factor *= (texts + alpha) / (max(texts - count, 0.0) + alpha)
        multiply(scores, label, factor)
        at = entries[at].next


@routine
def score_absent_words(
    words: BagOfWords, class_stats: StructArray, alpha: float, scores: Floats
) -> None:
    """Multiply in Bernoulli's probability of a text that has no known token at all."""
    for label in range(len(class_stats)):
        texts, summary = class_stats[label].texts, words.summary[label]
        if math.isnan(summary.log_absent):
            summary.log_absent = 0.0
            for at in range(summary.levels):
                level = words.levels[label, at]
                lacking = (max(texts - level.count, 0.0) + alpha) / (texts + alpha)
                summary.log_absent += level.tokens * math.log(lacking)
        unseen = math.log1p(-alpha / (texts + 2 * alpha))
        scores[LOG, label] += summary.log_absent + words.counts.distinct_keys[0] * unseen
