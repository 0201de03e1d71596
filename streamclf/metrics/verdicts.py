"""Cautious three-way verdicts on a two-class stream: positive, negative or unsure."""

import numpy as np

from streamclf.jit import Floats, Ints, Struct, inline, struct_dtype

NO_VERDICT, UNSURE = -2, -1
"""A verdict is one of these, or a class slot."""

CUTOFFS = struct_dtype(
    above=np.float64,  # these three are the `verdicts.*` settings
    below=np.float64,
    min_examples=np.int64,
    positive=np.int64,  # the class slot of `verdicts.positive`, or -1
    expected=np.bool_,  # verdicts are wanted even before two classes are known
)


@inline
def verdict(cutoffs: Struct, learned: Ints, known: int, proba: Floats, classes: int) -> int:
    """Judge one prediction, when `known` classes have examples, and `learned` counts those."""
    positive = cutoffs.positive
    if known < 2:
        return UNSURE if cutoffs.expected else NO_VERDICT
    if known > 2 or positive < 0 or not learned[positive]:
        return NO_VERDICT
    negative = 0
    for slot in range(classes):
        negative = slot if learned[slot] and slot != positive else negative
    if min(learned[positive], learned[negative]) < cutoffs.min_examples:
        return UNSURE
    if proba[positive] >= cutoffs.above:
        return int(positive)
    return negative if proba[positive] <= cutoffs.below else UNSURE
