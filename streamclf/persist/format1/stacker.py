"""Format 1 of a stacker, which kept its members and regimes by position."""

from collections.abc import Sequence

from streamclf.persist.format1.arrays import Arrays
from streamclf.persist.state import State


def migrate_stacker(arrays: Arrays, members: Sequence[str], regimes: Sequence[str]) -> State:
    return State(
        parameters={"members": list(members), "regimes": list(regimes), "logit_unit": 1024.0},
        arrays={
            "weights": arrays["weight"],
            "squared_gradients": arrays["energy"],
            "correct": arrays["right"],
            "scored": arrays["judged"],
        },
    )
