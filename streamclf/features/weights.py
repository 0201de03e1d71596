"""An example's weight, which says for how many examples it counts in learning and in the scores.

A weight far above those before it is cut down, or one slip would outweigh a whole stream. Weights
that really are large recur, and so soon count in full.
"""

import math

import numpy as np

from streamclf.features import events
from streamclf.jit import Floats, Struct, StructArray, inline, kernel, struct_dtype
from streamclf.records.batch import Cells, values_of

WEIGHT_HISTORY = struct_dtype(
    count=np.int64,  # of the weights above zero so far
    total=np.float64,  # their sum, as they were counted
    heaviest=np.float64,  # and the largest
)

BAD_WEIGHT = "a weight must be a finite number, and not negative"

_MOST_MEANS = 100.0  # A weight counts for up to so many times the mean so far,
_MOST_GROWTH = 2.0  # or so many times the heaviest.
_LEAST, _MOST = 1e-30, 1e30  # Products of weights in this range neither vanish nor overflow.


def read_weights(records: Cells, field: str, weights: Floats) -> dict[int, str]:
    """Write the records' weights into `weights`, and return the errors by row."""
    errors = {}
    for row, value in values_of(records, field):
        try:
            weights[row] = checked(value)
        except ValueError:
            errors[row] = f"{field!r} is fields.weight, and {BAD_WEIGHT}"
    return errors


def checked(value: str | float) -> float:
    """Give a weight as a number, or raise ValueError."""
    try:
        weight = float(value)
    except (TypeError, ValueError, OverflowError):
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise ValueError(BAD_WEIGHT)
    return weight if weight >= _LEAST else 0.0


@inline
def bounded(history: Struct, weight: float) -> float:
    """Give what a weight counts for, and add that to the `WEIGHT_HISTORY`."""
    if not weight:
        return 0.0
    mean = history.total / history.count if history.count else 1.0
    weight = min(weight, max(_MOST_MEANS * mean, _MOST_GROWTH * history.heaviest), _MOST)
    history.count += 1
    history.total += weight
    history.heaviest = max(history.heaviest, weight)
    return weight


@kernel
def bound_weights(history: StructArray, head: StructArray) -> None:
    """Bound the weight of each good event. One that names none counts as one towards the mean."""
    for event in head:
        if event.kind == events.BAD:
            continue
        if event.weight != events.UNWEIGHTED:
            event.weight = bounded(history[0], event.weight)
        elif event.kind != events.FEEDBACK:
            bounded(history[0], 1.0)
