"""What the blend has learned, and which examples lay nearest, in the user's words."""

from typing import Any

import numpy as np

from streamclf.models.base import NameLookup
from streamclf.models.ensemble.memory import SLOTS, VACANT, Memory
from streamclf.models.ensemble.metric import Metric
from streamclf.models.ensemble.scales import HALF
from streamclf.models.ensemble.screen import Screen
from streamclf.models.ensemble.search import Search

_SHOWN = 5


def neighbours(memory: Memory, search: Search, names: NameLookup) -> list[dict[str, Any]]:
    """The nearest examples of the latest search, and of equals the newest.

    A distance is the fields' weighted mean difference, as a share of their usual range.
    """
    distances, units = search.distances[:SLOTS], search.units[0]
    held = np.flatnonzero(memory.labels != VACANT)
    order = (distances[held].astype(np.int64) << 44) - memory.serials[held]
    nearest = np.argpartition(order, min(_SHOWN, len(held) - 1))[:_SHOWN] if len(held) else held
    return [
        {
            "id": names.event(int(memory.keys[slot])),
            "distance": float(distances[slot] / (2 * HALF * units["level"] * units["weight"])),
            "label": names.classes[memory.labels[slot]],
        }
        for slot in held[nearest[np.argsort(order[nearest])]]
    ]


def with_words(fields: dict[str, Any], text: dict[str, Any]) -> dict[str, Any]:
    """The explanation of an event's fields, completed by that of its text."""
    return text | {key: part for key, part in fields.items() if part or key not in text}


def field_weights(
    screen: Screen, memory: Memory, metric: Metric, names: NameLookup
) -> dict[str, dict[str, Any]]:
    """By field, its weight in a distance, where the mean is one, and whether it is set aside."""
    used = screen.habits["count"] > 0
    used[memory.vocabulary["column"][memory.vocabulary["standing"] > 0]] = True
    ignored = screen.habits["serial"] & (used & ~screen.habits["serial"]).any()
    weights = np.where(used & ~ignored, metric.fields["weight"], 0.0)
    weights *= np.count_nonzero(weights) / max(weights.sum(), 1e-300)
    return {
        names.field(column): {"weight": float(weights[column])}
        | ({"ignored": "it is an id, a row number or a timestamp"} if ignored[column] else {})
        for column in np.flatnonzero(used).tolist()
    }
