"""An event's signature is a Bloom filter of its tenant and its fields' values, ignored ones too.

A model keeps it beside a vector, so that an erasure can find that when the event itself is gone.
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.features.events import FEATURE, NUMBER, TYPE_BITS, Events
from streamclf.jit import StructArray
from streamclf.jit.arrays import spans

Signatures = NDArray[np.uint32]
"""They are [event, word]."""

WORDS = 16
_MULTIPLIERS = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93], np.uint64
)
"""A value sets a bit for each. One in 2,000 events of 20 fields then seems to have another's."""
_BITS_SHIFT = np.uint64(64 - 9)


def signatures_of(held: Events) -> Signatures:
    head = held.head
    rows, places = spans(head["first"].astype(np.int64), head["last"].astype(np.int64))
    signatures = code_signatures(head["tenant"])
    np.bitwise_or.at(signatures, rows, value_signatures(held.features[places]))
    return signatures


def value_signatures(features: StructArray | list[tuple[int, float]]) -> Signatures:
    """Give the bits that each feature sets. A code stands for its field too, whatever its type."""
    found = np.asarray(features, FEATURE)
    fields = found["key"] * (found["key"] & TYPE_BITS == NUMBER)
    return code_signatures(fields ^ (found["value"] + 0.0).view(np.uint64))  # -0.0 is 0.0.


def code_signatures(items: NDArray[np.uint64]) -> Signatures:
    """Give the bits that each hash sets, such as a tenant's code."""
    signatures, rows = np.zeros((len(items), WORDS), np.uint32), np.arange(len(items))
    for bits in (items ^ items >> np.uint64(32)) * _MULTIPLIERS[:, None] >> _BITS_SHIFT:
        words, places = np.divmod(bits.astype(np.uint32), np.uint32(32))
        signatures[rows, words] |= np.uint32(1) << places
    return signatures
