"""Each class's score for the event in hand, kept so that a feature costs no logarithm.

Class `c` has the likelihood `exp(LOG) * FACTOR * sqrt(SQUARE)`, from those rows of `scores[:, c]`.
Features multiply into the two products, which move into `LOG` before they can overflow.
"""

import math

from streamclf.jit import Floats, inline, routine

LOG, FACTOR, SQUARE, SCRATCH = range(4)
ROWS = 4
LARGE = 1e60
SMALL = 1 / LARGE
LEAST_ALPHA = 1e-100
"""Stands in for zero: of classes that are all impossible, the one with the fewest zeros wins."""


@inline
def clear(scores: Floats, classes: int) -> None:
    for label in range(classes):
        scores[LOG, label] = 0.0
        scores[FACTOR, label] = 1.0
        scores[SQUARE, label] = 1.0


@routine
def settle(scores: Floats, label: int) -> None:
    """Leave all of a class's score in `LOG`."""
    scores[LOG, label] += math.log(scores[FACTOR, label] * math.sqrt(scores[SQUARE, label]))
    scores[FACTOR, label] = 1.0
    scores[SQUARE, label] = 1.0


@inline
def multiply(scores: Floats, label: int, factor: float) -> None:
    scores[FACTOR, label] *= factor
    if not SMALL < scores[FACTOR, label] < LARGE:
        settle(scores, label)
