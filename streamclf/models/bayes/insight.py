"""What naive Bayes has learned, and why it answered as it did, in the user's words."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamclf.jit import Floats, StructArray
from streamclf.models.base import PREDICT, STEP, VALUE, NameLookup, Steps
from streamclf.models.bayes.counts import Counts, filled
from streamclf.models.bayes.scores import LEAST_ALPHA
from streamclf.models.bayes.steps import WEIGH, Bayes, Rules
from streamclf.models.bayes.words import STYLES, Words

_REASONS = 10
_CATEGORIES = 100
Take = Callable[[Steps, Floats], None]


def explain(event: Steps, take: Take, names: NameLookup, repeats_count: bool) -> dict[str, Any]:
    """The features and words of a single step that most set the winner apart from the runner-up.

    A weight is the natural logarithm of a likelihood ratio; a positive one favours the winner.
    """
    step = event.head[0]
    values = event.values[step["first"] : step["last"]]
    text = event.tokens[step["first_token"] : step["last_token"]]
    tokens, repeats = np.unique(text, return_counts=True)
    winner, second = _leaders(event, take)
    scores = _scores(_one_by_one(values, tokens, step["classes"]), step["classes"], take)
    weights = scores[:, winner] - scores[:, second]
    return {
        "for": names.classes[winner],
        "against": names.classes[second],
        "features": [
            _feature(names, *values[at].item()) | {"weight": weight}
            for at, weight in _strongest(weights[: len(values)])
        ],
        "words": [
            {"word": names.word(int(tokens[at])), "weight": weight}
            for at, weight in _strongest(weights[len(values) :] * (repeats if repeats_count else 1))
        ],
    }


def _scores(steps: Steps, classes: int, take: Take) -> Floats:
    scores = np.zeros((len(steps.head), classes))
    take(steps, scores)
    return scores


def _leaders(event: Steps, take: Take) -> tuple[int, int]:
    head = event.head.repeat(2)
    head["action"] = PREDICT, WEIGH
    proba, likelihood = _scores(event._replace(head=head), head["classes"][0], take)
    # Where the losers' probabilities have underflowed, their likelihoods still differ.
    order = np.lexsort((-likelihood * (proba == 0), -proba))
    return int(order[0]), int(order[1])


def _one_by_one(values: StructArray, tokens: StructArray, classes: int) -> Steps:
    """A step to weigh each value alone, and then each token."""
    head = np.zeros(len(values) + len(tokens), STEP)
    head["action"], head["classes"] = WEIGH, classes
    head["last"][: len(values)] = 1 + np.arange(len(values))
    head["last_token"][len(values) :] = 1 + np.arange(len(tokens))
    head["first"] = np.maximum(head["last"] - 1, 0)
    head["first_token"] = np.maximum(head["last_token"] - 1, 0)
    return Steps(head, values, tokens)


def _strongest(weights: Floats) -> list[tuple[int, float]]:
    order = np.argsort(-np.abs(weights), kind="stable")[:_REASONS]
    return [(at, float(weights[at])) for at in order.tolist() if weights[at]]


def _feature(names: NameLookup, value: float, column: int, categorical: bool) -> dict[str, Any]:
    shown = names.categories(column).get(value) if categorical else value
    return {"field": names.field(column), "value": shown}


def priors(model: Bayes, take: Take, names: NameLookup) -> dict[str, float]:
    """The answer to an event that has no features."""
    blank = Steps(np.zeros(1, STEP), np.zeros(0, VALUE), np.zeros(0, np.uint32))
    blank.head["action"], blank.head["classes"] = PREDICT, len(names.classes)
    proba = _scores(blank, len(names.classes), take)
    return {name: float(proba[0, slot]) for slot, name in _classes(model.kinds, names)}


def _classes(kinds: StructArray, names: NameLookup) -> list[tuple[int, str]]:
    return [(slot, names.classes[slot]) for slot in np.flatnonzero(kinds["examples"]).tolist()]


def fields(model: Bayes, categories: Counts, rules: Rules, names: NameLookup) -> dict[str, Any]:
    """By field: its kind and, for each class, its moments or its categories' probabilities."""
    classes = _classes(model.kinds, names)
    described: dict[str, Any] = {}
    for column in np.flatnonzero(model.columns["count"]).tolist():
        quad, lane = divmod(column, 4)
        cells = np.array([model.cells[name][:, quad, lane] for name in ("count", "mean", "spread")])
        by_class = {name: _moments(*cells[:, slot]) for slot, name in classes if cells[0, slot]}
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
    kinds: StructArray, categories: Counts, alpha: float, column: int, names: NameLookup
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


def text(words: Words, kinds: StructArray, names: NameLookup) -> dict[str, Any]:
    tokens = words.counts.totals[0] / kinds["weight"]
    return {
        "kind": STYLES[words.style],
        "vocabulary": int(words.counts.keys[0]),
        "tokens": {name: float(tokens[slot]) for slot, name in _classes(kinds, names)},
    }
