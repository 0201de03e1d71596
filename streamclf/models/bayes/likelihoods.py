"""Each class's likelihood of the current event, kept so that a feature costs no logarithm.

Class `c` has the likelihood `exp(LOG) * FACTOR * sqrt(SQUARE)`, from those rows of `scores[:, c]`.
Features multiply into the two products, which move into `LOG` before they can overflow.
"""

import math

from streamclf.jit import Floats, inline, routine

LOG, FACTOR, SQUARE, SCRATCH = range(4)
"""The rows of `scores`. The last is for any function's temporary value for each class."""
SCORE_ROWS = 4
LARGE = 1e60
"""A product is folded into `LOG` outside this range, while any one factor still fits."""
SMALL = 1 / LARGE
MIN_ALPHA = 1e-100
"""Stands in for zero: of classes that are all impossible, the one with the fewest zeros wins."""


@inline
def reset_scores(scores: Floats, classes: int) -> None:
    """Set each class's likelihood to one."""
    for label in range(classes):
        scores[LOG, label] = 0.0
        scores[FACTOR, label] = 1.0
        scores[SQUARE, label] = 1.0


@routine
def fold_into_log(scores: Floats, label: int) -> None:
    """Move a class's two products into `LOG`."""
    scores[LOG, label] += math.log(scores[FACTOR, label] * math.sqrt(scores[SQUARE, label]))
    scores[FACTOR, label] = 1.0
    scores[SQUARE, label] = 1.0


@inline
def multiply(scores: Floats, label: int, factor: float) -> None:
    """Multiply a class's likelihood by `factor`."""
    scores[FACTOR, label] *= factor
    if not SMALL < scores[FACTOR, label] < LARGE:
        fold_into_log(scores, label)
