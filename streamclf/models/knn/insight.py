"""What the window holds, in the user's words."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamclf.jit import Floats
from streamclf.models.base import NameLookup
from streamclf.models.knn.window import GONE, NUMERIC, Window

_CATEGORIES = 100


def describe(window: Window, names: NameLookup) -> dict[str, Any]:
    """A field's `mean` and `std` are its scale, from all examples; `classes` is of the window."""
    labels = window.labels[: min(window.learned[0], window.size)]
    slots = {
        names.classes[label]: np.flatnonzero(labels == label)
        for label in np.unique(labels[labels != GONE]).tolist()
    }
    means, variances = window.columns["mean"].ravel(), window.columns["variance"].ravel()
    fields: dict[str, Any] = {}
    for column in np.flatnonzero(window.kinds).tolist():
        kind = "numeric" if window.kinds[column] == NUMERIC else "categorical"
        field = fields.setdefault(names.field(column), {"kind": kind, "classes": {}})
        field["kind"] = kind if field["kind"] == kind else "mixed"
        field["weight"] = float(window.gauges[column].weight)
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
    codes, counts = np.unique(_present(values), return_counts=True)
    spellings = names.categories(column)
    ranked = codes[np.argsort(-counts, kind="stable")[:_CATEGORIES]].tolist()
    return {code: spellings[code] for code in ranked if code in spellings}


def _shares(values: Floats, spellings: Mapping[float, str]) -> dict[str, Any]:
    shares = {name: float(np.mean(values == code)) for code, name in spellings.items()}
    return {"probabilities": shares}
