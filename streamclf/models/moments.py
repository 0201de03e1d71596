"""The running mean and variance of a column, guarded against wild values.

One value of 1e30 would otherwise swamp the variance, and so silence the column, for good.
"""

from typing import Any

import numpy as np

from streamclf.kernels import inline

MOMENTS = {
    "count": np.float64,
    "share": np.float64,  # 1 / count
    "mean": np.float64,
    "spread": np.float64,  # the sum of squared gaps from the mean
    "variance": np.float64,  # of the sample; zero while the column is constant
    "doubt": np.float64,
    "opening": (np.float64, (2,)),  # the first two different values
    "different": np.int64,  # how many there have been, up to three
}
"""Fields for a `layout`."""

_NEGLIGIBLE = 1e-200  # Dividing by less could overflow.
_WILD = 1e5  # Standard deviations. Real heavy tails reach thousands.
_YOUNG = 32
_DOUBT_EACH = 20.0
_DOUBT_LIMIT = 100.0


@inline
def admit(column: Any, gap: float) -> bool:
    """Whether to learn a value that lies `gap` from where it was expected; updates `doubt`.

    A wild value is passed over, unless more than one in twenty have lately been wild: then the
    column has really moved.
    """
    if column.variance > 0 and gap * gap > _WILD**2 * column.variance:
        column.doubt = min(column.doubt + _DOUBT_EACH, 2 * _DOUBT_LIMIT)
        return bool(column.doubt > _DOUBT_LIMIT)
    column.doubt = max(column.doubt - 1.0, 0.0)
    return True


@inline
def restart_if_misled(column: Any, value: float) -> bool:
    """Empty a young column if this value shows that one of its first two was wild.

    Those two had nothing to be judged against. This can happen only once.
    """
    if column.count >= _YOUNG or not 0 <= column.different < 3:
        return False
    opening = column.opening
    for at in range(column.different):
        if opening[at] == value:
            return False
    column.different += 1
    if column.different < 3:
        opening[column.different - 1] = value
        return False
    if abs(opening[0] - opening[1]) < _WILD * min(abs(value - opening[0]), abs(value - opening[1])):
        return False
    column.count = column.mean = column.spread = column.variance = 0.0
    return True


@inline
def absorb(column: Any, value: float) -> None:
    """One Welford step."""
    count, gap = column.count + 1.0, value - column.mean
    share = 1.0 / count
    mean = column.mean + gap * share
    spread = column.spread + gap * (value - mean)
    # The last step's share is this one's 1 / (count - 1), which saves a division.
    column.variance = spread * column.share if spread > _NEGLIGIBLE else 0.0
    column.count, column.share, column.mean, column.spread = count, share, mean, spread
