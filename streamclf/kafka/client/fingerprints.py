"""Fingerprints of records that were read, by which a truncation is told where epochs cannot.

A lone broker before Kafka 4 keeps its leader epoch when it restarts, so after a power cut its log
can have other records at the same offsets and with the same epoch.
"""

from collections.abc import Sequence
from typing import NamedTuple

_KEPT = 24
"""So many fingerprints of a partition are kept, ever further apart with age."""


class Fingerprint(NamedTuple):
    offset: int
    checksum: int
    """It covers the record's value and its timestamp."""


def thinned(kept: Sequence[Fingerprint]) -> list[Fingerprint]:
    """Drop, if there are too many, the one that leaves the least gap for its age."""
    if len(kept) <= _KEPT:
        return list(kept)
    ages = [kept[-1].offset + 1 - fingerprint.offset for fingerprint in kept]
    spare = min(range(1, len(kept) - 1), key=lambda at: ages[at - 1] / ages[at + 1])
    return [*kept[:spare], *kept[spare + 1 :]]
