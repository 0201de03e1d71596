"""Leader epochs, by which a reader tells that a log was truncated under it (KIP-320).

Every record batch carries the epoch of the leader that wrote it. A log that loses its end and then
grows again has other records at the same offsets, but they have another epoch.
"""

from typing import NamedTuple

from streamclf.kafka.client.fingerprints import Fingerprint


class EpochEntry(NamedTuple):
    """A leader epoch, with the first offset at which it was seen."""

    epoch: int
    start: int

    def divergence(self, position: int, epoch: int, end: int) -> int | None:
        """Give the offset from which the log is not what was read, or None if it is unchanged.

        The records before `position` had this entry's epoch. The leader says that `epoch` is its
        latest up to that one, and ends at `end`; both are -1 if it has not come so far.
        """
        if self.epoch <= 0 and end < 0:  # A service that keeps no epochs.
            return None
        if epoch != self.epoch:
            end = self.start if end < 0 else min(end, self.start)
        return end if end < position else None


NO_EPOCH = EpochEntry(-1, 0)
"""It stands for the epoch before an offset to which nothing has been read."""


class LogPosition(NamedTuple):
    """The offset to read next, with what tells whether the log before it is still the same."""

    offset: int
    epoch: EpochEntry = NO_EPOCH
    """That of the record before the offset."""
    last: Fingerprint | None = None
    """That of the last record that was read."""
