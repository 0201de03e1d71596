"""Cautious three-way verdicts on the positive class against the rest."""

import numpy as np

from streamclf.jit import Floats, Ints, Struct, inline, struct_dtype
from streamclf.models.base import DILUTED, PADDED, UNKNOWN

NO_VERDICT, UNSURE = -2, -1
"""A verdict is one of these, or a class slot."""

PASSED, DOUBTED, FLAGGED = range(3)
"""The bands of verdict, by rising probability of the positive class.

An event that is `UNSURE` only for want of examples, or because it is unknown, has PASSED, since
nothing was said against it.
"""

CUTOFFS = struct_dtype(
    above=np.float64,  # these three are the `verdicts.*` settings
    below=np.float64,
    min_examples=np.int64,
    positive=np.int64,  # the class slot of `verdicts.positive`, or -1
    by_rate=np.bool_,  # a `Quota` says which events are flagged, in place of `above`
    expected=np.bool_,  # verdicts are wanted even before two classes are known
)


@inline
def judge(
    cutoffs: Struct,
    learned: Ints,
    known: int,
    proba: Floats,
    classes: int,
    doubt: int,
    route: Struct,
) -> None:
    """Set a route's verdict and band. `known` classes have examples, and `learned` counts those.

    If the band is among the route's `probe` bits, the event moves down a band. If not, they are
    cleared. With `by_rate`, the route comes with the band that the quota gave it.
    """
    positive, probe, in_quota = cutoffs.positive, route.probe, route.band == FLAGGED
    route.verdict, route.band, route.probe = NO_VERDICT, PASSED, 0
    if known < 2 or positive < 0 or not learned[positive]:
        route.verdict = UNSURE if known < 2 and cutoffs.expected else NO_VERDICT
        return
    rival, others = -1, 0
    for slot in range(classes):
        if slot != positive and learned[slot]:
            others += learned[slot]
            rival = slot if rival < 0 or proba[slot] > proba[rival] else rival
    if min(learned[positive], others) < cutoffs.min_examples or doubt == UNKNOWN:
        route.verdict = UNSURE
        return
    risk = proba[positive]
    flagged = in_quota if cutoffs.by_rate else risk >= cutoffs.above
    band = FLAGGED if flagged else DOUBTED if risk > cutoffs.below else PASSED
    if band == PASSED and doubt == DILUTED:
        route.verdict = UNSURE
        return
    band = DOUBTED if band == PASSED and doubt == PADDED else band
    route.probe = probe >> band & 1
    route.band = band - route.probe
    route.verdict = positive if route.band == FLAGGED else UNSURE if route.band else rival
