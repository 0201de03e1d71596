"""Format 1 of the default model. Its spare columns and classes stay, and are empty."""

from typing import Any

import numpy as np

from streamclf.persist.format1.arrays import Arrays, renamed, under
from streamclf.persist.format1.bayes import migrate_bayes
from streamclf.persist.format1.stacker import migrate_stacker
from streamclf.persist.format1.text import migrate_text
from streamclf.persist.state import State

_FIELD_MEMBERS = (
    *(f"knn_{horizon}_{vote}" for horizon in (32, 192, 1024, "all") for vote in ("near", "wide")),
    *("bayes_lasting", "bayes_fading", "network", "additive", "linear"),
)
_FIELD_REGIMES = "live", "rare_class", "shuffled", "sorted"
_HIDDEN = 32
_CATEGORY_SLOTS = 8192


def migrate_ensemble(arrays: Arrays, settings: dict[str, Any]) -> State:
    text = under("text.text", arrays)
    members = {
        "text": State(parts={"model": migrate_text(text)} if text else {}),
        "neighbors": _neighbors(under("memory", arrays), under("metric", arrays)),
        "bayes_lasting": _bayes(under("lasting", arrays), settings, fading=0.0),
        "bayes_fading": _bayes(under("fading", arrays), settings, fading=0.05, code_range=8191),
        "network": _network(under("network", arrays)),
    }
    detectors = renamed(
        arrays["screen.habits"], taken="seen", repeating="ruled_out", serial="is_id"
    )
    return State(
        facts={"columns": len(detectors), "classes": len(arrays["census.counts"])},
        parts={
            "screening": State(arrays={"id_detectors": detectors, "pace": arrays["screen.pace"]}),
            "members": State(parts=members),
            "decision": _decision(arrays),
        },
    )


def _bayes(arrays: Arrays, settings: dict[str, Any], fading: float, **parameters: int) -> State:
    own = {"alpha": 1.0, "fading": fading, "variance_floor": 1e-3}
    model = migrate_bayes(arrays, settings)
    return State(parameters={"settings": own, **parameters}, parts={"model": model})


def _neighbors(memory: Arrays, metric: Arrays) -> State:
    slots = np.flatnonzero(memory["labels"] != -1)
    categories = renamed(memory["vocabulary"], standing="uses")
    category_slots = np.flatnonzero(categories["uses"])
    return State(
        parameters={
            "window": 1024,
            "archive": 3072,
            "category_slots": _CATEGORY_SLOTS,
            "category_ways": 4,
        },
        arrays={
            "slots": slots,
            **{name: memory[name][slots] for name in ("values", "labels", "keys", "serials")},
            "example_weights": np.ones(len(slots), np.float32),
            "position": memory["cursor"],
            "class_counts": memory["classes"]["learned"],
            "transforms": renamed(memory["scales"], levels="heights"),
            "category_slots": category_slots,
            "categories": categories[category_slots],
            "field_weights": metric["fields"],
            "age_weight": metric["age"],
            "weighting_progress": renamed(
                metric["progress"], lessons="updates", lately="recent_error", usually="usual_error"
            ),
        },
    )


def _network(arrays: Arrays) -> State:
    rows, output = np.flatnonzero(arrays["energy"][:, 0]), arrays["output"]
    used = arrays["rows"][rows, : _HIDDEN + 2 * len(output)]
    return State(
        parameters={
            "hidden_units": _HIDDEN,
            "category_slots": _CATEGORY_SLOTS,
            "bins": 16,
            "binned_range": 1.25,
            "slope_range": 2.2,
        },
        arrays={
            "rows": rows,
            "hidden": used[:, :_HIDDEN],
            "additive": used[:, _HIDDEN::2],
            "linear": used[:, _HIDDEN + 1 :: 2],
            "squared_gradients": arrays["energy"][rows],
            "output": output[:, :_HIDDEN],
            "output_bias": output[:, _HIDDEN],
            "output_squared_gradients": output[:, _HIDDEN + 1],
        },
    )


def _decision(arrays: Arrays) -> State:
    return State(
        parameters={"regimes": list(_FIELD_REGIMES), "knots": 10, "lowest_log_odds": -2.0},
        arrays={
            "class_counts": arrays["census.counts"],
            "recent_shares": arrays["census.recent"],
            "label_order": arrays["census.order"],
            "label_noise": arrays["census.noise"],
            "calibration": renamed(arrays["census.knots"], energy="squared_gradients"),
        },
        parts={
            "fields": migrate_stacker(under("members", arrays), _FIELD_MEMBERS, _FIELD_REGIMES),
            "sources": migrate_stacker(
                under("sources", arrays), ["fields", "text", "prior"], ["text_and_fields"]
            ),
        },
    )
