"""The arrays of the text model, and the members whose evidence it blends."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Floats, Ints, StructArray, struct_dtype

MEMBERS = ("prior", "counts", "hard", "linear", "hard_headers", "linear_headers", "similar", "copy")
PRIOR, COUNTS, HARD, LINEAR, _, _, SIMILAR, COPY = range(len(MEMBERS))
"""A mail's headers and its text are two *parts*, and each has its own hard and linear member, at
`HARD + 2 * part`. Otherwise a mailing list's many headers would drown out a short spam."""

PAIRS = 800
"""Only so many pairs of a text count: more make a long text overconfident, and slow."""

WINDOW = 4096
"""How many of the latest examples can be found as near copies."""

EXAMPLE = struct_dtype(key=np.uint64, mass=np.float32, label=np.int32)
"""`mass` is the sum of its features' rarities; zero marks an empty place."""

CLOCK = struct_dtype(
    learned=np.int64,
    label=np.int64,  # the latest
    streak=np.float64,  # in nats, how unlikely its present run would be in a shuffled stream
)
FEATURE = struct_dtype(slot=np.uint32, key=np.uint32, known=np.bool_)


class Memory(NamedTuple):
    """All that is learned, beside the lexicon and the stacker."""

    examples: Floats  # [class]
    bias: Floats  # [class], of the linear member
    words: Floats  # [class, part]: the sum of the words' counts
    hard: Floats  # [class, part]: the sum of the features' hard counts
    window: StructArray  # [example's number % WINDOW]
    clock: StructArray  # [1]


class Desk(NamedTuple):
    """Scratch for the step in hand."""

    features: StructArray
    met: NDArray[np.int32]  # a hash set of places in `features`
    places: NDArray[np.uint32]  # of each token in `features`
    sizes: Ints  # [known or not, kind]: how many features
    sums: Floats  # [part, class, sum]
    votes: Floats  # [place in the window]; zero between steps
    evidence: Floats  # [class, member], in nats
    errors: Floats  # [class]


def new_memory() -> Memory:
    by_class = np.zeros(0), np.zeros(0), np.zeros((0, 2)), np.zeros((0, 2))
    return Memory(*by_class, np.zeros(WINDOW, EXAMPLE), np.zeros(1, CLOCK))


def new_desk(classes: int) -> Desk:
    return Desk(
        np.zeros(limits.TOKENS + PAIRS, FEATURE),
        np.zeros(6 * (limits.TOKENS + PAIRS), np.int32),
        np.zeros(limits.TOKENS, np.uint32),
        np.zeros((2, 4), np.int64),
        np.zeros((2, classes, 5)),
        np.zeros(WINDOW),
        np.zeros((classes, len(MEMBERS))),
        np.zeros(classes),
    )
