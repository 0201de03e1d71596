"""What naive Bayes has learned, in the user's words."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamclf.jit import Floats, StructArray
from streamclf.models.base import PREDICT, STEP, VALUE, NameLookup, Steps
from streamclf.models.bayes.bag_of_words import STYLES, BagOfWords
from streamclf.models.bayes.count_table import CountTable, in_use
from streamclf.models.bayes.likelihoods import MIN_ALPHA
from streamclf.models.bayes.steps import BayesSettings, BayesStats

_MAX_CATEGORIES = 100  # A description lists so many of a field's categories.

Run = Callable[[Steps, Floats], None]
"""Runs steps through the model, and fills in a row of scores for each."""


def scores_of(steps: Steps, classes: int, run: Run) -> Floats:
    scores = np.zeros((len(steps.head), classes))
    run(steps, scores)
    return scores


def describe_priors(model: BayesStats, run: Run, names: NameLookup) -> dict[str, float]:
    """Give the priors in force, which are the answer to an event that has no features."""
    blank = Steps(np.zeros(1, STEP), np.zeros(0, VALUE), np.zeros(0, np.uint32))
    blank.head["action"], blank.head["classes"] = PREDICT, len(names.classes)
    proba = scores_of(blank, len(names.classes), run)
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
    # Rounding can leave a constant's `m2` below zero.
    deviation = math.sqrt(max(m2, 0.0) / (count - 1)) if count > 1 else None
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
