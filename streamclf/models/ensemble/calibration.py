"""Online calibration: a last correction to an answer's confidence, by how often such were right.

The correction is a shift of the chosen class's log-odds, read off a line through learned knots. It
never changes which class is chosen.
"""

import math

import numpy as np

from streamclf.jit import Floats, StructArray, inline, routine, struct_dtype

CALIBRATION_KNOT = struct_dtype(
    shift=np.float64,  # added to the log-odds here
    squared_gradients=np.float64,  # AdaGrad's accumulator
)
CALIBRATION_KNOTS = 10
LOWEST_LOG_ODDS = -2.0
"""The log-odds at the first knot. Each further knot is at one more."""

_LEARNING_RATE = 0.12
_DECAY = 0.9998  # The share of the accumulator that outlives an update.
_DAMPING = 2.0  # Added to the accumulator, to soften the first steps.


@routine
def _interpolate(knots: StructArray, confidence: float) -> tuple[int, float, float]:
    """Give the knot below a probability, how far it is towards the next, and the shift there."""
    place = math.log(max(confidence, 1e-9) / max(1.0 - confidence, 1e-9)) - LOWEST_LOG_ODDS
    place = min(place, CALIBRATION_KNOTS - 1.001) if place > 0 else 0.0
    below = int(place)
    along = place - below
    return below, along, (1.0 - along) * knots[below].shift + along * knots[below + 1].shift


@inline
def calibrate(knots: StructArray, choice: int, classes: int, proba: Floats) -> None:
    """Correct `proba` in place."""
    rival = 0.0
    for label in range(classes):
        rival = max(rival, proba[label] * (label != choice))
    # Doubt may take away nine tenths of the lead over the runner-up, but not all.
    least = 0.1 + 0.9 * rival / proba[choice]
    factor = max(math.exp(_interpolate(knots, proba[choice])[2]), least)
    total = 1.0 + (factor - 1.0) * proba[choice]
    proba[choice] *= factor
    for label in range(classes):
        proba[label] = min(proba[label] / total, 1.0)


@inline
def update_calibration(knots: StructArray, confidence: float, right: bool, weight: float) -> None:
    """Learn from an answer that, before `calibrate`, had this probability."""
    below, along, shift = _interpolate(knots, confidence)
    odds = math.exp(shift) * confidence
    error = weight * (odds / (odds + 1.0 - confidence) - right)
    for at in range(2):
        knot, gradient = knots[below + at], error * (along if at else 1.0 - along)
        knot.squared_gradients = _DECAY * knot.squared_gradients + gradient * gradient + 1e-30
        knot.shift -= _LEARNING_RATE * gradient / math.sqrt(knot.squared_gradients + _DAMPING)
