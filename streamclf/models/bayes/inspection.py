"""What naive Bayes has learned, and why it answered as it did, in the user's words."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamclf.jit import Floats, Struct, StructArray
from streamclf.models.base import PREDICT, STEP, VALUE, NameLookup, Steps
from streamclf.models.bayes.bag_of_words import STYLES, BagOfWords
from streamclf.models.bayes.count_table import CountTable, in_use
from streamclf.models.bayes.likelihoods import MIN_ALPHA
from streamclf.models.bayes.steps import LOG_LIKELIHOOD, BayesSettings, BayesStats

_MAX_REASONS = 10  # An explanation lists so many features, and so many words.
_MAX_CATEGORIES = 100  # A description lists so many of a field's categories.

Run = Callable[[Steps, Floats], None]
"""Runs steps through the model, and fills in a row of scores for each."""


def explain(event: Steps, run: Run, names: NameLookup, repeats_count: bool) -> dict[str, Any]:
    """List the features and words of one step that most set the winner apart from the runner-up.

    A weight is the natural logarithm of a likelihood ratio; a positive one favours the winner.
    """
    step = event.head[0]
    values = event.values[step["first"] : step["last"]]
    text = event.tokens[step["first_token"] : step["last_token"]]
    tokens, repeats = np.unique(text, return_counts=True)
    winner, second = _top_two(event, run)
    scores = _scores(_one_by_one(values, tokens, step["classes"]), step["classes"], run)
    weights = scores[:, winner] - scores[:, second]
    return {
        "for": names.classes[winner],
        "against": names.classes[second],
        "features": [
            _feature(names, values[at]) | {"weight": weight}
            for at, weight in _strongest(weights[: len(values)])
        ],
        "words": [
            {"word": names.word(int(tokens[at])), "weight": weight}
            for at, weight in _strongest(weights[len(values) :] * (repeats if repeats_count else 1))
        ],
    }


def _scores(steps: Steps, classes: int, run: Run) -> Floats:
    scores = np.zeros((len(steps.head), classes))
    run(steps, scores)
    return scores


def _top_two(event: Steps, run: Run) -> tuple[int, int]:
    """Give the class slots of the winner and the runner-up."""
    head = event.head.repeat(2)
    head["action"] = PREDICT, LOG_LIKELIHOOD
    proba, likelihood = _scores(event._replace(head=head), head["classes"][0], run)
    # Where the losers' probabilities have underflowed, their likelihoods still differ.
    order = np.lexsort((-likelihood * (proba == 0), -proba))
    return int(order[0]), int(order[1])


def _one_by_one(values: StructArray, tokens: StructArray, classes: int) -> Steps:
    """Make a `LOG_LIKELIHOOD` step for each value alone, and then for each token."""
    head = np.zeros(len(values) + len(tokens), STEP)
    head["action"], head["classes"] = LOG_LIKELIHOOD, classes
    head["last"][: len(values)] = 1 + np.arange(len(values))
    head["last_token"][len(values) :] = 1 + np.arange(len(tokens))
    head["first"] = np.maximum(head["last"] - 1, 0)
    head["first_token"] = np.maximum(head["last_token"] - 1, 0)
    return Steps(head, values, tokens)


def _strongest(weights: Floats) -> list[tuple[int, float]]:
    """Give the places and the weights that are farthest from zero."""
    order = np.argsort(-np.abs(weights), kind="stable")[:_MAX_REASONS]
    return [(at, float(weights[at])) for at in order.tolist() if weights[at]]


def _feature(names: NameLookup, entry: Struct) -> dict[str, Any]:
    value, column = float(entry["value"]), int(entry["column"])
    shown = names.categories(column).get(value) if entry["categorical"] else value
    return {"field": names.field(column), "value": shown}


def describe_priors(model: BayesStats, run: Run, names: NameLookup) -> dict[str, float]:
    """Give the priors in force, which are the answer to an event that has no features."""
    blank = Steps(np.zeros(1, STEP), np.zeros(0, VALUE), np.zeros(0, np.uint32))
    blank.head["action"], blank.head["classes"] = PREDICT, len(names.classes)
    proba = _scores(blank, len(names.classes), run)
    return {name: float(proba[0, slot]) for slot, name in _classes(model.class_stats, names)}


def _classes(class_stats: StructArray, names: NameLookup) -> list[tuple[int, str]]:
    """List the slot and the name of each class that has examples."""
    return [
        (slot, names.classes[slot]) for slot in np.flatnonzero(class_stats["examples"]).tolist()
    ]


def describe_fields(
    model: BayesStats, categories: CountTable, settings: BayesSettings, names: NameLookup
) -> dict[str, Any]:
    """Give each field's kind and, by class, its moments or its categories' probabilities."""
    classes = _classes(model.class_stats, names)
    described: dict[str, Any] = {}
    for column in np.flatnonzero(model.columns["count"]).tolist():
        pack, lane = divmod(column, 4)
        own = model.class_moments[:, pack]
        count, mean, m2 = (own[name][:, lane] for name in ("count", "mean", "m2"))
        by_class = {
            name: _moments(count[slot], mean[slot], m2[slot])
            for slot, name in classes
            if count[slot]
        }
        described[names.field(column)] = {"kind": "numeric", "classes": by_class}
    for column in np.flatnonzero(categories.distinct_keys).tolist():
        field = described.setdefault(names.field(column), {"kind": "categorical", "classes": {}})
        if field["kind"] == "numeric":
            field["kind"] = "mixed"
        field["categories"] = int(categories.distinct_keys[column])
        category_names, shares = _category_probabilities(
            model.class_stats, categories, settings.alpha, column, names
        )
        for slot, name in classes:
            probabilities = dict(zip(category_names, shares[:, slot].tolist(), strict=True))
            field["classes"].setdefault(name, {})["probabilities"] = probabilities
    return described


def _moments(count: float, mean: float, m2: float) -> dict[str, Any]:
    deviation = math.sqrt(m2 / (count - 1)) if count > 1 else None
    return {"count": float(count), "mean": float(mean), "std": deviation}


def _category_probabilities(
    class_stats: StructArray, categories: CountTable, alpha: float, column: int, names: NameLookup
) -> tuple[list[str], Floats]:
    """Give the commonest categories that have a name, and their probabilities [category, class]."""
    category_names = names.categories(column)
    entries = in_use(categories)
    entries = entries[entries["column"] == column]
    entries = entries[np.isin(entries["key"], np.array(list(category_names), np.uint64))]
    codes, row = np.unique(entries["key"], return_inverse=True)
    table = np.zeros((len(codes), len(class_stats)))
    table[row, entries["label"]] = entries["count"] / class_stats["weight"][entries["label"]]
    order = np.argsort(-table.sum(axis=1), kind="stable")[:_MAX_CATEGORIES]
    totals = categories.totals[column] / class_stats["weight"]
    smoothing = np.where((alpha == MIN_ALPHA) & (totals > 0), 0.0, alpha)
    shares = (table[order] + smoothing) / (totals + smoothing * categories.distinct_keys[column])
    return [category_names[float(code)] for code in codes[order]], shares


def describe_text(words: BagOfWords, class_stats: StructArray, names: NameLookup) -> dict[str, Any]:
    """Give the text model's style, the size of its vocabulary and each class's count of tokens."""
    tokens = words.counts.totals[0] / class_stats["weight"]
    return {
        "kind": STYLES[words.style],
        "vocabulary": int(words.counts.distinct_keys[0]),
        "tokens": {name: float(tokens[slot]) for slot, name in _classes(class_stats, names)},
    }
