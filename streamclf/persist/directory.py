"""The state directory of a service with no broker: a snapshot, and the journal since.

    snapshot            the engine as it was before entry N
    journal-<N>.log     entries N, N + 1, ...
    in-hand             the notes of `runtime.backstop`

A checkpoint begins a new journal file, replaces the snapshot, and only then removes the older
files, so a crash at any step leaves a snapshot together with every entry after it.
"""

import fcntl
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamclf.errors import UserError
from streamclf.persist.atomic import replacing, sync_directory
from streamclf.persist.journal import DamagedEntryError, JournalEntry
from streamclf.persist.log_file import DamagedLogError, LogFile, read_frames
from streamclf.persist.snapshot import Snapshot

log = logging.getLogger(__name__)

_DEAD_LETTER_BYTES = 16 << 20
"""The size at which a file of dead letters is rotated."""
_NOTES_BYTES = 4096
"""Notes are padded to a page, so that one write replaces them whole."""


class StateDirectory:
    """Use it in this order: `lock`, `snapshot`, `entries` to their end, `resume`, then the rest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sequence = 0
        """The number of the next entry."""
        self._tail = (self._journal_path(0), 0)
        """The last journal file, and where its last whole entry ends."""
        self._lock: int | None = None
        self._notes: int | None = None
        self._file: LogFile | None = None
        self._size_before = self._notes_bytes = 0

    def lock(self) -> None:
        """Take the lock, which lasts until `close` or the end of the process, however it ends."""
        try:
            if not self.path.exists():
                self.path.mkdir(0o700, parents=True, exist_ok=True)
                sync_directory(self.path.resolve().parent)
            self._lock = _private(self.path / "lock", os.O_RDWR | os.O_CREAT)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._notes = _private(self.path / "in-hand", os.O_RDWR | os.O_CREAT)
        except BlockingIOError:
            raise UserError(
                f"{self.path} is in use by another process, which holds its lock; "
                "stop that one, or give this one another state.dir"
            ) from None
        except OSError as error:
            raise UserError(
                f"cannot keep state in {self.path}: {error.strerror}; choose another state.dir"
            ) from None

    def snapshot(self) -> Snapshot | None:
        """Give the snapshot, or None if nothing was ever stored here."""
        path = self.path / "snapshot"
        if not path.exists():
            if any(start or file.stat().st_size for start, file in self._journals()):
                raise self._damaged("its snapshot is missing")
            return None
        snapshot = Snapshot.load(path)
        if not isinstance(snapshot.extra.get("next_entry"), int):
            raise self._damaged("its snapshot is not a service's")
        self.sequence = snapshot.extra["next_entry"]
        return snapshot

    def entries(self) -> Iterator[JournalEntry]:
        """Give the entries after the snapshot. This changes no file."""
        files = [(start, path) for start, path in self._journals() if start >= self.sequence]
        if not files:
            raise self._damaged(f"{self._journal_path(self.sequence).name} is missing")
        for start, path in files:
            if start != self.sequence:
                raise self._damaged(f"entries {self.sequence} to {start - 1} are missing")
            try:
                frames, end = read_frames(path.read_bytes())
                yield from map(self._decode_next, frames)
            except (DamagedLogError, DamagedEntryError) as error:
                raise self._damaged(f"in {path.name}, {error}") from None
            self._tail = (path, end)

    def peek(self) -> tuple[Snapshot, list[JournalEntry]]:
        """Read all that is stored, without the lock, and again if a checkpoint comes meanwhile."""
        while True:
            journals = self._journals()
            try:
                if (snapshot := self.snapshot()) is None:
                    raise UserError(f"no service keeps its state in {self.path}; set state.dir")
                return snapshot, list(self.entries())
            except (UserError, FileNotFoundError):
                if self._journals() == journals:
                    raise

    def _decode_next(self, frame: bytes) -> JournalEntry:
        entry = JournalEntry.decode(frame)
        if entry.sequence != self.sequence:
            raise DamagedEntryError(f"entry {entry.sequence} stands in place of {self.sequence}")
        self.sequence += 1
        return entry

    def resume(self) -> None:
        """Get ready to append after the last whole entry."""
        for draft in self.path.glob(".snapshot.*"):  # Left by a crash in a checkpoint.
            draft.unlink()
        path, end = self._tail
        if path.exists() and (torn := path.stat().st_size - end):
            log.warning("dropped a torn last write", extra={"file": path.name, "bytes": torn})
        self._switch(LogFile(path, end))

    def append(self, entry: JournalEntry) -> None:
        """Store an entry durably. After an OSError, it is not in the journal."""
        assert self._file
        self._size_before = self._file.size
        self._file.append(entry.encode())
        self.sequence += 1

    def retract(self) -> None:
        """Take back the entry just appended, which nobody may have been told of."""
        assert self._file
        self._file.truncate(self._size_before)
        self.sequence -= 1

    def begin_checkpoint(self) -> dict[str, int]:
        """Begin a new journal file, and give the extras that the next snapshot must have."""
        assert self._file
        self._file.finish_truncating()
        if self._file.size:
            path = self._journal_path(self.sequence)
            try:
                self._switch(LogFile(path))
            except OSError:
                path.unlink(missing_ok=True)
                raise
        return {"next_entry": self.sequence}

    def finish_checkpoint(self, snapshot: Snapshot) -> None:
        """Store the snapshot. This may run on another thread, while entries are appended."""
        snapshot.save(self.path / "snapshot")
        for start, path in self._journals():
            if start < snapshot.extra["next_entry"]:
                path.unlink()

    def dead_letter(self, labels: Sequence[tuple[str, str]]) -> None:
        """Keep the latest labels that never found their event."""
        self._keep("unmatched.jsonl", ({"id": id_, "label": label} for id_, label in labels))

    def reject(self, payload: bytes, reason: str) -> None:
        """Keep a record that was journaled and then had to be refused."""
        self._keep(
            "rejected.jsonl", [{"reason": reason, "value": payload.decode(errors="replace")}]
        )

    def erase_dead_letters(self, is_erased: Callable[[str], bool]) -> None:
        """Remove the labels with such ids, and every refused record: reading one is not safe."""
        for path in self.path.glob("rejected*.jsonl"):
            path.unlink()
        for path in self.path.glob("unmatched*.jsonl"):
            with replacing(path, 0o600, durable=True) as file:
                for line in path.read_bytes().splitlines(keepends=True):
                    with suppress(ValueError):  # A crash may have torn the line.
                        file.write(b"" if is_erased(json.loads(line)["id"]) else line)

    def notes(self) -> str:
        return (self.path / "in-hand").read_text(errors="replace")

    def save_notes(self, notes: str) -> None:
        """Replace the notes. They are to outlive the process, not the machine, so need no sync."""
        assert self._notes is not None
        padded = notes.encode().ljust(_NOTES_BYTES)
        os.pwrite(self._notes, padded, 0)
        if len(padded) != self._notes_bytes:
            os.ftruncate(self._notes, len(padded))
            self._notes_bytes = len(padded)

    def _keep(self, name: str, records: Iterable[dict[str, Any]]) -> None:
        """Append dead letters, to two files of bounded size."""
        path = self.path / name
        if path.exists() and path.stat().st_size > _DEAD_LETTER_BYTES:
            path.replace(path.with_suffix(".old.jsonl"))
        with open(path, "a", opener=_private) as file:
            file.writelines(json.dumps(record) + "\n" for record in records)

    def close(self) -> None:
        self._switch(None)
        for descriptor in (self._notes, self._lock):
            if descriptor is not None:
                os.close(descriptor)
        self._notes = self._lock = None

    def _switch(self, file: LogFile | None) -> None:
        if self._file:
            self._file.close()
        self._file = file

    def _journal_path(self, start: int) -> Path:
        return self.path / f"journal-{start:016d}.log"

    def _journals(self) -> list[tuple[int, Path]]:
        """Give each journal file after the number of its first entry, in order."""
        paths = self.path.glob(f"journal-{'[0-9]' * 16}.log")
        return sorted((int(path.stem.removeprefix("journal-")), path) for path in paths)

    def _damaged(self, cause: str) -> UserError:
        return UserError(
            f"the state in {self.path} is damaged: {cause}; restore it from a backup, or move it "
            "aside and start anew, with --load if a snapshot or a saved model is left"
        )


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)
