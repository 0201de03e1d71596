"""A last correction to how sure an answer is, from how often such answers have been right.

The correction is a shift of the chosen class's log-odds, read off a line through learned knots. It
never changes which class is chosen.
"""

import math

import numpy as np

from streamclf.jit import Floats, StructArray, inline, routine, struct_dtype

KNOT = struct_dtype(shift=np.float64, energy=np.float64)
KNOTS = 10

_LOWEST = -2.0  # the log-odds at the first knot; each further one is at one more
_RATE = 0.12
_KEEP = 0.9998


@routine
def _read(knots: StructArray, sureness: float) -> tuple[int, float, float]:
    """The knot below a probability, how far it is towards the next, and the shift there."""
    place = math.log(max(sureness, 1e-9) / max(1.0 - sureness, 1e-9)) - _LOWEST
    place = min(place, KNOTS - 1.001) if place > 0 else 0.0
    below = int(place)
    along = place - below
    return below, along, (1.0 - along) * knots[below].shift + along * knots[below + 1].shift


@inline
def calibrate(knots: StructArray, choice: int, classes: int, proba: Floats) -> None:
    rival = 0.0
    for label in range(classes):
        rival = max(rival, proba[label] * (label != choice))
    # Doubt may take away most of the lead over the runner-up, but not all.
    least = 0.1 + 0.9 * rival / proba[choice]
    factor = max(math.exp(_read(knots, proba[choice])[2]), least)
    total = 1.0 + (factor - 1.0) * proba[choice]
    proba[choice] *= factor
    for label in range(classes):
        proba[label] = min(proba[label] / total, 1.0)


@inline
def recalibrate(knots: StructArray, sureness: float, right: bool) -> None:
    """Learn from an answer that, before `calibrate`, had this probability."""
    below, along, shift = _read(knots, sureness)
    odds = math.exp(shift) * sureness
    error = odds / (odds + 1.0 - sureness) - right
    for at in range(2):
        knot, gradient = knots[below + at], error * (along if at else 1.0 - along)
        knot.energy = _KEEP * knot.energy + gradient * gradient + 1e-30
        knot.shift -= _RATE * gradient / math.sqrt(knot.energy + 2.0)
