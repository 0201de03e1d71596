"""Format 1 of a model file or a service's snapshot."""

from typing import Any

from streamclf.persist.format1.arrays import Arrays, under
from streamclf.persist.format1.bayes import migrate_bayes
from streamclf.persist.format1.encoder import migrate_encoder
from streamclf.persist.format1.ensemble import migrate_ensemble
from streamclf.persist.format1.knn import migrate_knn
from streamclf.persist.state import State

_MODELS = {"auto": migrate_ensemble, "nb": migrate_bayes, "knn": migrate_knn}


def migrate_snapshot(
    header: list[Any], arrays: Arrays
) -> tuple[dict[str, Any], State, dict[str, Any]]:
    """Give a snapshot's settings, state and extras."""
    settings, facts, extra = header
    state = State(
        facts=facts,
        arrays={
            k: v
            for k, v in arrays.items()
            if not k.startswith(("model.", "fields.", "categories."))
        },
    )
    if settings:
        values = settings["all"]
        own = {k: v for k, v in arrays.items() if k.startswith(("fields.", "categories."))}
        state.parts["encoder"] = migrate_encoder(own, values)
        state.parts["model"] = _MODELS[values["model"]](under("model", arrays), values)
    return settings, state, extra
