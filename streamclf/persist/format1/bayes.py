"""Format 1 of naive Bayes."""

from typing import Any

from streamclf.persist.format1.arrays import Arrays
from streamclf.persist.state import State


def migrate_bayes(arrays: Arrays, settings: dict[str, Any]) -> State:
    return State(arrays=dict(arrays))
