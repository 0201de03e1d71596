"""Who the members are, and where each keeps its evidence in an event's memo."""

import math

import numpy as np

from streamclf.jit import inline
from streamclf.models.stacker import quantise

HORIZONS = (32, 192, 1024)
"""How many of the latest examples the short searches cover. One more covers the whole memory."""

MEMBERS = (
    *(f"knn_{reach}_{vote}" for reach in (*HORIZONS, "all") for vote in ("near", "wide")),
    "bayes_lasting",
    "bayes_fading",
    "network",
    "additive",
    "linear",
)
SOURCES = ("fields", "text", "prior")
"""The members of a second stacker, for events that have both fields and text."""

KNN = 8  # The text model's own members come first.
NEAREST = KNN + MEMBERS.index("knn_all_near")
LASTING = KNN + MEMBERS.index("bayes_lasting")
FADING = KNN + MEMBERS.index("bayes_fading")
NETWORK = KNN + MEMBERS.index("network")
FIELDS = KNN + len(MEMBERS)
TEXT, PRIOR = FIELDS + 1, FIELDS + 2
MEMO_WIDTH = FIELDS + len(SOURCES)

_DOUBT = 0.04


@inline
def hedged(share: float) -> np.int16:
    """Evidence from a vote share or a rash probability. It is bounded, and zero for no votes."""
    if share < 1e-4:
        return np.int16(0)
    return quantise(math.log(np.float32(1.0 + share / _DOUBT)))
