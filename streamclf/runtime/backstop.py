"""The backstop: a record that kills the worker whenever it is handled is singled out and skipped.

A dead process tells nothing, so the worker writes down what it has in hand before it handles it.
The next worker that finds such a note takes the same records in smaller pieces, and in the end
one by one. A record is a killer once it alone was in hand at `_DEATHS` deaths in a row. Before each
further try the worker idles for far longer than a record takes: crashes with another cause fall
there too, and any death that is not during the record starts the count again.

An exception is surer evidence, and needs no restart of the process: two convict.
"""

import logging
import time
import zlib
from collections.abc import Callable, Iterator
from itertools import chain

import msgspec
import numpy as np
from msgspec.structs import replace

from streamclf.errors import UserError
from streamclf.persist.journal import JournalEntry
from streamclf.results import Outcome
from streamclf.runtime.replica import Replica

log = logging.getLogger(__name__)

PIECES = 1024
"""Suspect records are taken in at most so many pieces, and their neighbours so many at a time."""
_DEATHS = 3
_IDLE_SECONDS = (0.5, 2.0)
"""The pause before a record is tried again, after one death and after two."""
_KILLERS, _KILLER_SECONDS = 32, 3600
"""So many killers are refused on sight for so long, since their senders will try again."""
_UNJOURNALED = -1
"""This stands for the number of an entry that is journaled only after it has been handled."""

Save = Callable[[str, tuple[JournalEntry, int] | None], None]
"""It stores the notes where they outlive the process, with the dead letter of a row if given."""


class RecordError(Exception):
    """Handling an entry's records raised an exception. Restore the replica, and go on."""


class _InHand(msgspec.Struct, array_like=True, frozen=True):
    """The rows `begin` to `end` of an entry."""

    sequence: int
    begin: int
    end: int
    name: str = ""
    """A lone record's `JournalEntry.name_of`."""
    deaths: int = 0
    """How many that record has been in hand for, if this note is the worker's last."""


class _Killer(msgspec.Struct, array_like=True):
    size: int
    checksum: int
    seconds: int
    """The Unix time of its conviction."""


class _Notes(msgspec.Struct, omit_defaults=True):
    in_hand: _InHand | None = None
    replaying: tuple[int, int] = (0, 0)
    """The range of entries that are being replayed without a note for each."""
    suspects: list[_InHand] = []
    """What was in hand at earlier deaths, until a checkpoint covers it."""
    skipped: list[tuple[int, int]] = []
    """The entry and row of each killer that was journaled, until a checkpoint covers it."""
    amended: int = 0
    killers: list[_Killer] = []


class Backstop:
    """It belongs to one restore of a journal's owner, and runs on the engine's thread."""

    def __init__(self, notes: str, save: Save) -> None:
        try:
            found = msgspec.json.decode(notes, type=_Notes)
        except msgspec.DecodeError:  # There are none yet, or a power cut has torn them.
            found = _Notes()
        self._suspects = {suspect.sequence: suspect for suspect in found.suspects}
        if last := found.in_hand:
            self._suspects[last.sequence] = _widened(last, self._suspects.get(last.sequence, last))
        self._suspect_entries = range(0) if last else range(*found.replaying)
        self._notes, self._save = replace(found, in_hand=None, replaying=(0, 0)), save

    @property
    def amended(self) -> int:
        """The last entry that was found to hold a killer after it was journaled, or zero."""
        return self._notes.amended

    @property
    def needs_checkpoint(self) -> bool:
        """Whether the journal has entries that cannot be replayed without these notes."""
        return bool(self._notes.skipped or self._suspects.keys() - {_UNJOURNALED})

    @property
    def is_searching(self) -> bool:
        """Whether the notes' writer is replaying the journal, or died doing so."""
        return self.needs_checkpoint or bool(self._suspect_entries)

    def checkpointed(self) -> None:
        self._suspects = {n: found for n, found in self._suspects.items() if n == _UNJOURNALED}
        self._notes.skipped = []
        self._write(None)

    def screen(self, entry: JournalEntry) -> None:
        """Mark the known killers in an entry that is yet to be journaled."""
        since = time.time() - _KILLER_SECONDS
        if known := {(k.size, k.checksum) for k in self._notes.killers if k.seconds > since}:
            rows = np.flatnonzero(np.isin(np.diff(entry.offsets), [size for size, _ in known]))
            entry.skipped = [row for row in rows.tolist() if _identify(entry, row) in known]

    def replaying(self, sequences: range) -> None:
        """Write one note for a run of entries, where one for each would cost too much."""
        self._notes.replaying = sequences.start, sequences.stop
        self._write(None)

    def is_suspect(self, entry: JournalEntry) -> bool:
        return entry.sequence in self._suspects or entry.sequence in self._suspect_entries

    def outcomes(
        self, replica: Replica, entry: JournalEntry, watch: bool = True, journaled: bool = True
    ) -> Iterator[Outcome]:
        """Give `replica.outcomes(entry)`, with a note of what is in hand if asked to `watch`."""
        sequence = entry.sequence if journaled else _UNJOURNALED
        self._convict(entry, sequence)
        if not journaled:
            self.screen(entry)
        elif found := [row for number, row in self._notes.skipped if number == sequence]:
            entry.skipped = [*entry.skipped, *found]
        try:
            yield from replica.outcomes(entry, self._pieces(entry, sequence) if watch else None)
        except UserError:
            if self._notes.in_hand:
                self._write(None)
            raise
        except Exception as error:
            in_hand = self._notes.in_hand
            if not (in_hand if watch else len(entry)):
                raise
            log.exception("handling a batch failed, so its records will be tried apart")
            if in_hand:
                again = in_hand.name and sequence in self._suspects
                self._write(replace(in_hand, deaths=_DEATHS if again else 0))
            raise RecordError(f"a record raised {type(error).__name__}") from error

    def _pieces(self, entry: JournalEntry, sequence: int) -> Iterator[range]:
        suspect = self._suspects.get(sequence)
        for rows in _cut(len(entry), _rows_of(suspect, entry)) if suspect else [range(len(entry))]:
            in_hand = _InHand(sequence, rows.start, rows.stop)
            if len(rows) == 1:
                name = entry.name_of(rows.start)
                deaths = suspect.deaths if suspect and suspect.name == name else 0
                if deaths:
                    self._write(None)
                    time.sleep(_IDLE_SECONDS[deaths - 1])
                in_hand = replace(in_hand, name=name, deaths=deaths + 1)
            self._write(in_hand)
            yield rows
        self._write(None)
        if suspect and sequence == _UNJOURNALED:
            self._pass_over(suspect, entry)

    def _pass_over(self, suspect: _InHand, entry: JournalEntry) -> None:
        """Drop a suspect that has been passed. Its records may come in other batches this time."""
        left = suspect.end - suspect.begin - len(entry)
        if _rows_of(suspect, entry) if suspect.name else left <= 0:
            del self._suspects[_UNJOURNALED]
        elif not suspect.name:
            self._suspects[_UNJOURNALED] = _InHand(_UNJOURNALED, 0, left)

    def _convict(self, entry: JournalEntry, sequence: int) -> None:
        suspect, notes = self._suspects.get(sequence), self._notes
        if not suspect or suspect.deaths < _DEATHS or not (rows := _rows_of(suspect, entry)):
            return
        del self._suspects[sequence]
        killer = _Killer(*_identify(entry, rows.start), int(time.time()))
        notes.killers = [*notes.killers, killer][-_KILLERS:]
        if journaled := sequence != _UNJOURNALED:
            notes.skipped.append((sequence, rows.start))
            notes.amended = max(notes.amended, sequence)
        # Any other killer gets its dead letter with the rest of its entry's output.
        self._write(None, (entry, rows.start) if journaled else None)
        log.error("skipping a record that kills the worker", extra={"record": suspect.name})

    def _write(
        self, in_hand: _InHand | None, dead_letter: tuple[JournalEntry, int] | None = None
    ) -> None:
        notes = self._notes
        notes.in_hand = None  # So that a failure to save is put down to no record.
        suspects = [replace(s, deaths=0) for n, s in self._suspects.items() if n != _UNJOURNALED]
        text = msgspec.json.encode(replace(notes, in_hand=in_hand, suspects=suspects)).decode()
        self._save(text, dead_letter)
        notes.in_hand = in_hand


class PrivateNotes:
    """A reader's copy of the owner's notes. It skips the same killers, and any more that raise."""

    def __init__(self, notes: str) -> None:
        self._notes = notes

    def backstop(self) -> Backstop:
        """Give one for a new replay, as must follow a `RecordError`."""
        return Backstop(self._notes, self._save)

    def _save(self, notes: str, _: tuple[JournalEntry, int] | None) -> None:
        self._notes = notes


def _widened(last: _InHand, earlier: _InHand) -> _InHand:
    """Suspect both stretches of an entry, or two that each kill when whole would take turns."""
    if last.name or (earlier.begin <= last.begin and last.end <= earlier.end):
        return last
    return _InHand(last.sequence, min(last.begin, earlier.begin), max(last.end, earlier.end))


def _identify(entry: JournalEntry, row: int) -> tuple[int, int]:
    payload = entry.payload(row)
    return len(payload), zlib.crc32(payload)


def _rows_of(suspect: _InHand, entry: JournalEntry) -> range:
    """Find the suspect records in an entry. An unjournaled one is never quite the same twice."""
    if suspect.sequence != _UNJOURNALED:
        return range(suspect.begin, min(suspect.end, len(entry)))
    if not suspect.name:
        return range(len(entry))
    rows = (row for row in range(len(entry)) if entry.name_of(row) == suspect.name)
    return next((range(row, row + 1) for row in rows), range(0))


def _cut(records: int, suspect: range) -> Iterator[range]:
    def pieces(begin: int, end: int, size: int) -> Iterator[range]:
        return (range(at, min(at + size, end)) for at in range(begin, end, size))

    return chain(
        pieces(0, suspect.start, PIECES),
        pieces(suspect.start, suspect.stop, -(-len(suspect) // PIECES) or 1),
        pieces(suspect.stop, records, PIECES),
    )
