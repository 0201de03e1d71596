"""The text model's members, and its arrays other than the feature table.

A mail's headers and its body are two *parts*, and each has its own hard and linear member.
Otherwise a mailing list's many headers would drown out a short spam. Any other text is all body.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Floats, Ints, StructArray, struct_dtype
from streamclf.models.stacker import Logits, StackerWeight
from streamclf.models.text.feature_table import MOST_FEATURES
from streamclf.models.text.sketches import BINS

_FLOOR = 0.03  # A long spell of noise must not turn a member's meaning round.
MEMBERS = {
    "prior": StackerWeight(0.0, 0.2),  # the classes' shares of the examples
    "counts": StackerWeight(0.15, 0.07, _FLOOR),  # multinomial naive Bayes on which words occur
    "hard": StackerWeight(0.45, 0.14, _FLOOR),  # the same with pairs, each counted by its error
    "linear": StackerWeight(0.55, 0.14, _FLOOR),  # logistic regression on words and pairs
    "hard_headers": StackerWeight(0.35, 0.14, _FLOOR),
    "linear_headers": StackerWeight(0.25, 0.14, _FLOOR),
    "similar": StackerWeight(1.0, 0.25, _FLOOR),  # the class of the most similar recent example
    "copy": StackerWeight(1.0, 0.1, _FLOOR),  # the same, if that is a near copy
}
_column = list(MEMBERS).index
PRIOR, COUNTS, SIMILAR, COPY = map(_column, ("prior", "counts", "similar", "copy"))
HARD = _column("hard"), _column("hard_headers")  # by part
LINEAR = _column("linear"), _column("linear_headers")  # by part

WINDOW = 4096
"""How many of the latest examples can be found as near copies."""

RECENT_TEXT = struct_dtype(
    key=np.uint64,  # the hash of the example's id
    mass=np.float32,  # the sum of its features' rarities; zero marks an empty place
    label=np.int32,
    doubt=np.float32,  # the share of its weight that the other members did not learn
    sketch=(np.uint16, BINS),  # of its words; zeros if it was learned before there were sketches
)
TEXT_PROGRESS = struct_dtype(
    learned=np.int64,  # how many examples have been learned
    label=np.int64,  # the class of the latest
    changes=np.int64,  # how often a label has differed from the one before, corrections apart
    streak=np.float64,  # in nats, how unlikely that class's present run is in a shuffled stream
    unfamiliar=np.float64,  # the share of the latest examples whose words were mostly unknown
    trusts_short=np.bool_,  # see `scoring.length_trust`; a saved model keeps its own answer
)
TEXT_UPDATE = struct_dtype(
    number=np.int64,  # how many examples had been learned with it
    changes=np.int64,  # and how often the label had changed
    count=np.float32,  # what it added to each feature's count
    hard=np.float32,  # and to each hard count
    error=np.float32,  # the linear member's, weighted
)
"""What an example did to one part, which is kept so that a correction can take just that back."""
UPDATES = 1 << 15
"""For so many of the latest examples."""
FADE_EVERY, FADE = 1 << 15, 0.75
"""After each so many examples, all counts fade to this share."""

FOUND_FEATURE = struct_dtype(
    key=np.uint32,
    place=np.uint32,  # of its entry in the feature table, or zero if no example has had it
)


class TextStatistics(NamedTuple):
    """All that is learned, beside the feature table and the stacker."""

    examples: Floats  # [class]
    bias: Floats  # [class], of the linear member
    word_totals: Floats  # [class, part]: the sum of the words' counts
    hard_totals: Floats  # [class, part]: the sum of the features' hard counts
    window: StructArray  # [example's number % WINDOW] of RECENT_TEXT
    progress: StructArray  # [1] of TEXT_PROGRESS


class TextBuffers(NamedTuple):
    """Scratch arrays for the step in hand."""

    features: StructArray  # of FOUND_FEATURE
    by_key: NDArray[np.uint16]  # a hash set of positions in `features`
    positions: NDArray[np.uint32]  # each token's in `features`
    sizes: Ints  # [known or not, kind]: how many features
    running: Floats  # [class, lane]: what the cells of one part come to
    logs: Floats  # [class, lane]: the logarithms of the factors that have been taken out of those
    votes: Ints  # [place in the window]; zero between steps
    scores: Floats  # [class, member], in nats
    nats: Floats  # [member]: one class's, as they are stacked
    errors: Floats  # [class]
    known: Floats  # [class]: one if it took part in the answer that the stacker is learning from
    logits: Logits  # of an example that is not being answered
    proba: Floats  # [class], likewise


def new_statistics() -> TextStatistics:
    by_class = np.zeros(0), np.zeros(0), np.zeros((0, 2)), np.zeros((0, 2))
    progress = np.zeros(1, TEXT_PROGRESS)
    progress["trusts_short"] = True
    return TextStatistics(*by_class, np.zeros(WINDOW, RECENT_TEXT), progress)


def new_buffers(classes: int, logits: int) -> TextBuffers:
    return TextBuffers(
        features=np.zeros(MOST_FEATURES + 1, FOUND_FEATURE),
        by_key=np.zeros(1 << 16, np.uint16),
        positions=np.zeros(limits.TOKENS, np.uint32),
        sizes=np.zeros((2, 4), np.int64),
        running=np.zeros((classes, 4)),
        logs=np.zeros((classes, 4)),
        votes=np.zeros(WINDOW, np.int64),
        scores=np.zeros((classes, len(MEMBERS))),
        nats=np.zeros(len(MEMBERS)),
        errors=np.zeros(classes),
        known=np.zeros(classes),
        logits=np.zeros((classes, logits), np.int16),
        proba=np.zeros(classes),
    )
