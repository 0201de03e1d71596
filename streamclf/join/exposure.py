"""Whether an event's silence means that it was fine, or only that nobody saw it.

A comment that is hidden as spam is never reported, and a declined payment is never charged back.
Learning those as the default class would undo the very verdicts that were right. This is the
selective labels problem (Lakkaraju et al. 2017).

The service is not told what is done with its verdicts, but the reports show it. For each band of
verdict, the reports that came are compared with those that the predictions led it to expect. Where
they mostly fail to come, the band is *hidden*: its silent events are censored, that is neither
learned nor scored. So that a wrong flag is still found out, a small share of a hidden band's events
are *probes*, which get the next milder verdict.
"""

import numpy as np

from streamclf.jit import Struct, StructArray, inline, struct_dtype
from streamclf.jit.hashing import mix
from streamclf.metrics.verdicts import DOUBTED, FLAGGED, PASSED

EXPOSURE = struct_dtype(
    expected=np.float64,  # the fading sum of the probabilities that its events would be reported
    reported=np.float64,  # the fading count of those that were
)
"""What is known of one band."""

_KEEP = 0.99  # The sums cover about the latest hundred events of a band.
# A band is seen if it gets this share of the reports expected. The bar for doubted events is low,
# since their probabilities are the least exact.
_SEEN_FLAGGED, _SEEN_DOUBTED = 0.5, 0.2
_EVIDENCE = 5.0  # So many reports must have been expected before a band is worth probing.
_HASHES = 2.0**64


def create() -> StructArray:
    return np.zeros(FLAGGED + 1, EXPOSURE)


@inline
def is_hidden(bands: StructArray, band: int) -> bool:
    least = _SEEN_FLAGGED if band == FLAGGED else _SEEN_DOUBTED
    return bool(band != PASSED and bands[band].reported <= least * bands[band].expected)


@inline
def count(band: Struct, expected: float, reported: float) -> None:
    band.expected = _KEEP * band.expected + expected
    band.reported = _KEEP * band.reported + reported


@inline
def bands_to_probe(bands: StructArray, key: np.uint64, share: float) -> int:
    """Give, as bits, the bands in which the event with this id would be a probe."""
    chosen = 0
    if mix(key) < share * _HASHES:
        for band in range(DOUBTED, FLAGGED + 1):
            chosen |= (is_hidden(bands, band) and bands[band].expected >= _EVIDENCE) << band
    return chosen
