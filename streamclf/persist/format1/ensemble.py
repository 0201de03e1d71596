"""Format 1 of the default model."""

from typing import Any

from streamclf.persist.format1.arrays import Arrays
from streamclf.persist.state import State


def migrate_ensemble(arrays: Arrays, settings: dict[str, Any]) -> State:
    return State(arrays=dict(arrays))
