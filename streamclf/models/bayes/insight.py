"""What naive Bayes has learned, and why it answered as it did, in the user's words."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamclf.kernels import Floats, Table
from streamclf.models.base import PREDICT, STEP, VALUE, Names, Steps
from streamclf.models.bayes.counts import Counts, filled
from streamclf.models.bayes.numbers import COUNT
from streamclf.models.bayes.scores import LEAST_ALPHA
from streamclf.models.bayes.steps import WEIGH, Bayes, Rules
from streamclf.models.bayes.words import STYLES, Words

_REASONS = 10
_CATEGORIES = 100
Take = Callable[[Steps, Floats], None]


def explain(event: Steps, take: Take, names: Names) -> dict[str, Any]:
    """The features and words of a single step that most set the winner apart from the runner-up.

    A weight is the natural logarithm of a likelihood ratio; a positive one favours the winner.
    """
    step = event.head[0]
    if step.classes < 2:
        return {"features": [], "words": []}
    values = event.values[step.first : step.last]
    tokens, repeats = np.unique(
        event.tokens[step.first_token : step.last_token], return_counts=True
    )
    parts = np.zeros(2 + len(values) + len(tokens), STEP)
    parts[:2] = step
    parts["action"], parts["classes"] = WEIGH, step.classes
    parts[0].action = PREDICT
    of_values, of_tokens = parts[2 : 2 + len(values)], parts[2 + len(values) :]
    of_values["first"] = step.first + np.arange(len(values))
    of_values["last"] = of_values["first"] + 1
    of_tokens["first_token"] = np.arange(len(tokens))
    of_tokens["last_token"] = of_tokens["first_token"] + 1
    scores = np.zeros((len(parts), step.classes))
    take(event._replace(head=parts[:2]), scores[:2])
    take(Steps(parts[2:], event.values, tokens), scores[2:])
    # Where the losers' probabilities have all underflowed, their likelihoods still differ.
    second, winner = np.lexsort(
        (-np.arange(step.classes), scores[1] * (scores[0] == 0), scores[0])
    )[-2:]
    weights = scores[2:, winner] - scores[2:, second]
    return {
        "for": names.classes[winner],
        "against": names.classes[second],
        "features": [
            _feature(values[at], names) | {"weight": weight}
            for at, weight in _strongest(weights[: len(values)])
        ],
        "words": [
            {"word": names.word(int(tokens[at])), "weight": weight}
            for at, weight in _strongest(weights[len(values) :] * repeats)
        ],
    }


def _strongest(weights: Floats) -> list[tuple[int, float]]:
    order = np.argsort(-np.abs(weights), kind="stable")[:_REASONS]
    return [(at, float(weights[at])) for at in order.tolist() if weights[at]]


def _feature(entry: Any, names: Names) -> dict[str, Any]:
    column, value = int(entry.column), float(entry.value)
    shown = names.categories(column).get(value) if entry.categorical else value
    return {"field": names.field(column), "value": shown}


def priors(model: Bayes, take: Take, names: Names) -> dict[str, float]:
    """The answer to an event that has no features."""
    blank = Steps(np.zeros(1, STEP), np.zeros(0, VALUE), np.zeros(0, np.uint32))
    blank.head["action"], blank.head["classes"] = PREDICT, len(names.classes)
    proba = np.zeros((1, len(names.classes)))
    take(blank, proba)
    return {name: float(proba[0, slot]) for slot, name in _classes(model.kinds, names)}


def _classes(kinds: Table, names: Names) -> list[tuple[int, str]]:
    return [(slot, names.classes[slot]) for slot in np.flatnonzero(kinds["examples"]).tolist()]


def fields(model: Bayes, categories: Counts, rules: Rules, names: Names) -> dict[str, Any]:
    """By field: its kind and, for each class, its moments or its categories' probabilities."""
    classes = _classes(model.kinds, names)
    described: dict[str, Any] = {}
    for column in np.flatnonzero(model.columns["count"]).tolist():
        cells = model.cells[column]
        by_class = {name: _moments(*cells[:, slot]) for slot, name in classes if cells[COUNT, slot]}
        described[names.field(column)] = {"kind": "numeric", "classes": by_class}
    for column in np.flatnonzero(categories.keys).tolist():
        field = described.setdefault(names.field(column), {"kind": "categorical", "classes": {}})
        if field["kind"] == "numeric":
            field["kind"] = "mixed"
        field["categories"] = int(categories.keys[column])
        spellings, shares = _shares(model.kinds, categories, rules.alpha, column, names)
        for slot, name in classes:
            probabilities = dict(zip(spellings, shares[:, slot].tolist(), strict=True))
            field["classes"].setdefault(name, {})["probabilities"] = probabilities
    return described


def _moments(count: float, mean: float, spread: float) -> dict[str, Any]:
    deviation = math.sqrt(spread / (count - 1)) if count > 1 else None
    return {"count": float(count), "mean": float(mean), "std": deviation}


def _shares(
    kinds: Table, categories: Counts, alpha: float, column: int, names: Names
) -> tuple[list[str], Floats]:
    """The commonest categories that have a name, and their probabilities [category, class]."""
    spellings = names.categories(column)
    entries = filled(categories)
    entries = entries[entries["column"] == column]
    entries = entries[np.isin(entries["key"], np.array(list(spellings), np.uint64))]
    codes, row = np.unique(entries["key"], return_inverse=True)
    table = np.zeros((len(codes), len(kinds)))
    table[row, entries["label"]] = entries["count"] / kinds["weight"][entries["label"]]
    order = np.argsort(-table.sum(axis=1), kind="stable")[:_CATEGORIES]
    totals = categories.totals[column] / kinds["weight"]
    smoothing = np.where((alpha == LEAST_ALPHA) & (totals > 0), 0.0, alpha)
    shares = (table[order] + smoothing) / (totals + smoothing * categories.keys[column])
    return [spellings[float(code)] for code in codes[order]], shares


def text(words: Words, kinds: Table, names: Names) -> dict[str, Any]:
    tokens = words.counts.totals[0] / kinds["weight"]
    return {
        "kind": STYLES[words.style],
        "vocabulary": int(words.counts.keys[0]),
        "tokens": {name: float(tokens[slot]) for slot, name in _classes(kinds, names)},
    }
