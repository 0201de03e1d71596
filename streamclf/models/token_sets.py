"""Steps whose texts are sets of tokens, for the models that ignore repeats."""

import numpy as np
from numpy.typing import NDArray

from streamclf.kernels import Ints, Table, kernel
from streamclf.models.base import Steps


def without_repeats(steps: Steps, most: int) -> Steps:
    """A copy in which each step has only its first `most` different tokens."""
    head = steps.head.copy()
    sizes = np.minimum(head["last_token"] - head["first_token"], most)
    tokens = np.empty(sizes.sum(), np.uint32)
    seen = np.full(2 << int(sizes.max(initial=0)).bit_length(), -1, np.int64)
    _drop_repeats(head, steps.tokens, most, seen, tokens)
    return Steps(head, steps.values, tokens)


@kernel
def _drop_repeats(
    head: Table, tokens: NDArray[np.uint32], most: int, seen: Ints, kept: NDArray[np.uint32]
) -> None:
    """`seen` is a hash set of places in `kept`; those of earlier steps count as empty."""
    end = 0
    mask = len(seen) - 1
    for index in range(len(head)):
        step = head[index]
        begin = end
        for at in range(step.first_token, step.last_token):
            if end - begin == most:
                break
            slot = tokens[at] & mask
            while seen[slot] >= begin and kept[seen[slot]] != tokens[at]:
                slot = (slot + 1) & mask
            if seen[slot] < begin:
                seen[slot] = end
                kept[end] = tokens[at]
                end += 1
        step.first_token = begin
        step.last_token = end
