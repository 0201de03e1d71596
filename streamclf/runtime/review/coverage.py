"""Orders events so that the first few speak for the rest.

The closest calls alone are often odd events, and alike. So each next one is that which is most like
the worthwhile events that nothing chosen is yet like: greedy facility location, as in Wei, Iyer and
Bilmes (2015), "Submodularity in data subset selection and active learning". Events that came
together count as alike, since classes come in runs and streams drift.
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints

CONSIDERED = 128
"""So many of the most worthwhile events take part."""

_CHOSEN = 20  # More labels than this seldom come before the next question.
_BANDWIDTH = 0.5  # Likeness falls to 1/e at this share of the median squared distance,
_TOGETHER = 10  # and between events that came so many apart.


def covering_order(positions: NDArray[np.float32], serials: Ints, worth: Floats) -> list[int]:
    """Give a new order for some events, which are now by falling `worth`."""
    products = positions @ positions.T
    distances = np.maximum(np.diag(products)[:, None] + np.diag(products) - 2 * products, 0)
    likeness = np.exp(-distances / (_BANDWIDTH * np.median(distances) + 1e-9))
    likeness = likeness + np.exp(-np.abs(serials[:, None] - serials) / _TOGETHER)
    covered, chosen = np.zeros(len(worth)), list[int]()
    for _ in range(min(_CHOSEN, len(worth))):
        gains = np.square(worth) * (np.maximum(likeness - covered, 0) @ worth)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return list(dict.fromkeys([*chosen, *range(len(worth))]))
