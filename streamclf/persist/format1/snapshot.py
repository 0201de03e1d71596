"""Format 1 of a model file or a service's snapshot."""

from typing import Any

import numpy as np

from streamclf.persist.format1.arrays import Arrays, under
from streamclf.persist.format1.bayes import migrate_bayes
from streamclf.persist.format1.encoder import migrate_encoder
from streamclf.persist.format1.ensemble import migrate_ensemble
from streamclf.persist.format1.join import migrate_join
from streamclf.persist.format1.knn import migrate_knn
from streamclf.persist.format1.metrics import migrate_evaluator, migrate_shard_scores
from streamclf.persist.state import State

_MODELS = {"auto": migrate_ensemble, "nb": migrate_bayes, "knn": migrate_knn}


def migrate_snapshot(
    header: list[Any], arrays: Arrays
) -> tuple[dict[str, Any], State, dict[str, Any]]:
    """Give a snapshot's settings, state and extras."""
    settings, facts, extra = header
    if not settings:
        return settings, migrate_shard_scores(facts, arrays), extra
    parts = {
        "learner": _migrate_learner(facts, arrays, settings["all"]),
        "join": migrate_join(facts, arrays),
        "evaluator": migrate_evaluator(arrays, extra.pop("history", ())),
    }
    return settings, State(facts={"records": facts["taken"]}, parts=parts), extra


def _migrate_learner(facts: dict[str, Any], arrays: Arrays, settings: dict[str, Any]) -> State:
    classes = {
        "names": facts["classes"],
        "by_age": facts["classes_by_age"],
        "candidates": facts["classes_refused"],
    }
    columns = arrays["columns.columns"][: arrays["columns.sizes"][0]["width"]]
    names = {name: a for name, a in arrays.items() if name.startswith(("fields.", "categories."))}
    parts = {
        "classes": State(facts=classes),
        "columns": State(arrays={"columns": columns}),
        "recent_ids": _migrate_ids(under("ids", arrays)),
        "encoder": migrate_encoder(names, settings),
        "model": _MODELS[settings["model"]](under("model", arrays), settings),
    }
    return State(parts=parts)


def _migrate_ids(ids: Arrays) -> State:
    """The ids were two rings, of spans and of bytes."""
    (next_span, written), ring = ids["next"].tolist(), ids["text"]
    spans = np.roll(ids["spans"], -next_span)
    spans = spans[(spans["end"] > 0) & (spans["begin"] >= written - len(ring))]
    lengths = spans["end"] - spans["begin"]
    text = np.roll(ring, -written)[len(ring) - lengths.sum() :]
    return State(arrays={"keys": spans["key"], "lengths": lengths, "text": text})
