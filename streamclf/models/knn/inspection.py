"""What the window holds, in the user's words."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamclf.jit import Floats
from streamclf.models.base import NameLookup
from streamclf.models.knn.window import FORGOTTEN, NUMERIC, SlidingWindow, oldest_first

_MAX_CATEGORIES = 100  # A description lists so many of a field's categories.


def describe(window: SlidingWindow, names: NameLookup) -> dict[str, Any]:
    """Describe each field: its scale, which is from all examples, and each class in the window."""
    # Sums in the order of age round alike wherever the ring begins.
    by_age = oldest_first(int(window.learned[0]), window.size)
    labels = window.labels[by_age]
    slots = {
        names.classes[label]: by_age[labels == label]
        for label in np.unique(labels[labels != FORGOTTEN]).tolist()
    }
    means, variances = window.moments["mean"].ravel(), window.moments["variance"].ravel()
    fields: dict[str, Any] = {}
    for column in np.flatnonzero(window.kinds).tolist():
        kind = "numeric" if window.kinds[column] == NUMERIC else "categorical"
        field = fields.setdefault(names.field(column), {"kind": kind, "classes": {}})
        field["kind"] = kind if field["kind"] == kind else "mixed"
        field["weight"] = float(window.columns[column].weight)
        if kind == "numeric":
            field |= {"mean": float(means[column]), "std": math.sqrt(variances[column])}
        common = {} if kind == "numeric" else _commonest(window.values[:, column], names, column)
        for name, own in slots.items():
            values = _present(window.values[own, column])
            if len(values):
                summary = _moments(values) if kind == "numeric" else _shares(values, common)
                field["classes"].setdefault(name, {}).update(summary)
    return {"fields": fields, "window": {name: len(own) for name, own in slots.items()}}


def _present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _moments(values: Floats) -> dict[str, Any]:
    deviation = float(values.std(ddof=1)) if len(values) > 1 else None
    return {"count": len(values), "mean": float(values.mean()), "std": deviation}


def _commonest(values: Floats, names: NameLookup, column: int) -> dict[float, str]:
    """Name the commonest of a column's categories, by code."""
    codes, counts = np.unique(_present(values), return_counts=True)
    category_names = names.categories(column)
    ranked = codes[np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]].tolist()
    return {code: category_names[code] for code in ranked if code in category_names}


def _shares(values: Floats, category_names: Mapping[float, str]) -> dict[str, Any]:
    shares = {name: float(np.mean(values == code)) for code, name in category_names.items()}
    return {"probabilities": shares}
