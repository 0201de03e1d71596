"""Text, as multinomial, Bernoulli or complement naive Bayes.

Each class first gets the score that it would have if it had seen none of the event's known tokens.
The classes that did see a token then correct that. Unknown tokens are no evidence.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Floats, Struct, StructArray, inline, int64, routine, struct_dtype
from streamclf.models.bayes.counts import Counts, add, filled, find, has_room
from streamclf.models.bayes.scores import LOG, multiply
from streamclf.models.token_sets import TokenSet, collect, token_set

STYLES = ("multinomial", "bernoulli", "complement")
MULTINOMIAL, BERNOULLI, COMPLEMENT = range(3)

LEVEL = struct_dtype(count=np.float64, tokens=np.int64)
"""So many tokens have this count in a class.

Bernoulli needs a sum over the whole vocabulary. It is taken over the few different counts.
"""
SUMMARY = struct_dtype(levels=np.int64, silence=np.float64)
"""How many levels a class has, and that sum, or NaN if it is out of date."""


class Words(NamedTuple):
    counts: Counts
    levels: StructArray  # [class, level], by rising count
    summary: StructArray  # [class]
    style: int
    current: TokenSet  # the text in hand


def words_of(counts: Counts, style: int) -> Words:
    """The counts with all that follows from them."""
    summary = np.zeros(counts.totals.shape[1], SUMMARY)
    summary["silence"] = np.nan
    entries = filled(counts)[: None if style == BERNOULLI else 0]
    entries = entries[entries["count"] > 0]
    found = [
        np.unique(entries["count"][entries["label"] == label], return_counts=True)
        for label in range(len(summary))
    ]
    summary["levels"] = [len(values) for values, _ in found]
    levels = np.zeros((len(summary), 4 * summary["levels"].max(initial=0) + 8), LEVEL)
    for row, (values, tokens) in zip(levels, found, strict=True):
        row["count"][: len(values)], row["tokens"][: len(values)] = values, tokens
    return Words(counts, levels, summary, style, token_set(limits.TOKENS))


@routine
def take_text(words: Words, tokens: NDArray[np.uint32]) -> int:
    """Make a text the current one, and return its size. Bernoulli ignores repeats."""
    if words.style == BERNOULLI:
        return collect(words.current, tokens)
    size = min(len(tokens), len(words.current.tokens))
    for at in range(size):
        words.current.tokens[at] = tokens[at]
    return size


@inline
def can_learn(words: Words | None, step: Struct, previous: int) -> bool:
    tokens = step.last_token - step.first_token
    if words is None:
        return bool(tokens == 0)
    # One text can split every level in two.
    levels = max(words.summary[step.label].levels, words.summary[previous].levels)
    return has_room(words.counts, tokens) and bool(2 * levels + 2 <= words.levels.shape[1])


@routine
def count_words(
    words: Words, kinds: StructArray, tokens: NDArray[np.uint32], label: int, sign: float
) -> None:
    """Add a text to a class or, with a `sign` of -1, take it away."""
    kinds[label].texts = max(kinds[label].texts + sign, 0.0)
    words.summary[label].silence = np.nan
    amount = sign * kinds[label].weight
    for at in range(len(tokens)):
        key = np.uint64(tokens[at])
        before = add(words.counts, key, int64(0), label, amount)
        if words.style == BERNOULLI:
            _tally(words, label, before + amount, int64(1))
            _tally(words, label, before, int64(-1))


@routine
def _tally(words: Words, label: int, count: float, change: int) -> None:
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
    words: Words, kinds: StructArray, tokens: NDArray[np.uint32], alpha: float, scores: Floats
) -> None:
    """Multiply the evidence of the tokens that are present into `scores`."""
    known = 0
    for at in range(len(tokens)):
        first = find(words.counts, np.uint64(tokens[at]))
        if first >= 0:
            known += 1
            _score_token(words, kinds, first, alpha, scores)
    if known == 0:
        return
    totals = words.counts.totals
    smoothing = alpha * words.counts.keys[0]
    everyone = 0.0
    for label in range(len(kinds)):
        everyone += totals[0, label] / kinds[label].weight
    for label in range(len(kinds)):
        own = totals[0, label] / kinds[label].weight
        if words.style == MULTINOMIAL:
            unseen = alpha / (own + smoothing)
        elif words.style == BERNOULLI:
            unseen = alpha / (kinds[label].texts + alpha)
        else:
            unseen = max(everyone - own, 0.0) + smoothing
        scores[LOG, label] += known * math.log(unseen)


@inline
def _score_token(
    words: Words, kinds: StructArray, first: int, alpha: float, scores: Floats
) -> None:
    entries = words.counts.entries
    everyone = 0.0
    at = first
    while words.style == COMPLEMENT and at >= 0:
        everyone += entries[at].count / kinds[entries[at].label].weight
        at = entries[at].next
    at = first
    while at >= 0:
        label = int64(entries[at].label)
        count = entries[at].count / kinds[label].weight
        if words.style == COMPLEMENT:
            factor = (everyone + alpha) / (max(everyone - count, 0.0) + alpha)
        else:
            factor = 1.0 + count / alpha
        if words.style == BERNOULLI:
            factor *= (kinds[label].texts + alpha) / (max(kinds[label].texts - count, 0.0) + alpha)
        multiply(scores, label, factor)
        at = entries[at].next


@routine
def score_silence(words: Words, kinds: StructArray, alpha: float, scores: Floats) -> None:
    """Multiply in Bernoulli's probability of a text that has no known token at all."""
    for label in range(len(kinds)):
        texts, summary = kinds[label].texts, words.summary[label]
        if math.isnan(summary.silence):
            summary.silence = 0.0
            for at in range(summary.levels):
                level = words.levels[label, at]
                lacking = (max(texts - level.count, 0.0) + alpha) / (texts + alpha)
                summary.silence += level.tokens * math.log(lacking)
        unseen = math.log1p(-alpha / (texts + 2 * alpha))
        scores[LOG, label] += summary.silence + words.counts.keys[0] * unseen
