"""Format 1 of the encoder."""

from typing import Any

from streamclf.persist.format1.arrays import Arrays
from streamclf.persist.state import State


def migrate_encoder(arrays: Arrays, settings: dict[str, Any]) -> State:
    return State(arrays=dict(arrays))
