"""Chooses the inputs of a wide matrix on which one fit grows its trees.

Growing costs in proportion to the inputs, and most of many are of no use. A fit takes those that
the forest splits on most, those that tell most alone, and some at random. Trees outlive a fit, so
the forest comes to use more inputs than any one fit offers.
"""

import numpy as np

from streamclf.jit import Floats, Ints

_MOST_USED, _MOST_TELLING, _RANDOM = 14, 12, 6
MOST_GROWN_ON = _MOST_USED + _MOST_TELLING + _RANDOM

_PIVOT_EXAMPLES = 32  # An input's quartiles are taken from so many.
_TESTED_CELLS = 1 << 20
_GROUPS = 8  # Beyond so many, several outputs are taken as one.


def select_inputs(
    cells: Floats, targets: Ints, splits: Ints, random: np.random.RandomState
) -> Ints:
    """Give places in the matrix, rising. `splits` counts the forest's on each place."""
    if cells.shape[1] <= MOST_GROWN_ON:
        return np.arange(cells.shape[1])
    tested = slice(None, None, 1 + cells.size // _TESTED_CELLS)
    dependence = _dependence(cells[tested], targets[tested])
    used = np.argsort(-splits, kind="stable")[:_MOST_USED]
    chosen = dict.fromkeys(used[splits[used] > 0].tolist())
    telling = np.argsort(-dependence, kind="stable")
    drawn = random.permutation(np.flatnonzero(dependence))
    for places, most in (telling, _MOST_USED + _MOST_TELLING), (drawn, MOST_GROWN_ON):
        chosen |= dict.fromkeys(
            [at for at in places.tolist() if at not in chosen][: most - len(chosen)]
        )
    return np.array(sorted(chosen))


def _dependence(cells: Floats, targets: Ints) -> Floats:
    """Give each input's largest chi-squared against the outputs, when it is cut at a quartile."""
    few = np.sort(cells[:: 1 + len(cells) // _PIVOT_EXAMPLES], axis=0)
    low, middle, high = few[np.arange(1, 4) * len(few) // 4]
    # These products only count, so they are exact in whatever order they are summed.
    members = (targets % _GROUPS == np.unique(targets % _GROUPS)[:, None]).astype(np.float32)
    sizes = members.sum(axis=1, dtype=np.float64)[:, None]
    above = np.array([members @ cut for cut in (cells >= low, cells > middle, cells > high)])
    shares = above.sum(axis=1, keepdims=True, dtype=np.float64) / len(cells)
    squares = (above - sizes * shares) ** 2 / (sizes * shares * (1 - shares) + 1)
    return np.array(squares.sum(axis=1).max(axis=0))
