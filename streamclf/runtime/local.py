"""The service with no broker: records go to a local journal, and only then to the engine."""

import asyncio
import logging
import time
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.engine.retraction.coordinator import erased_keys
from streamclf.engine.retraction.requests import Erase, Record, Request, record_of
from streamclf.errors import UserError
from streamclf.persist.directory import StateDirectory
from streamclf.persist.journal import JournalEntry
from streamclf.persist.snapshot import Snapshot
from streamclf.records.ids import key_of
from streamclf.results import Outcome
from streamclf.runtime import commands
from streamclf.runtime.backstop import Backstop, PrivateNotes, RecordError
from streamclf.runtime.replica import KILLER, Replica
from streamclf.runtime.review.inquiries import Finding, Inquiry
from streamclf.runtime.service import Answer, Service, UnavailableError, UnfinishedError, answers

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
"""The pause after a snapshot could not be written."""
_POLL_SECONDS = 0.02
"""How often to look whether the model has been learned again."""


class StandaloneService(Service):
    """It keeps one replica, and that replica's snapshot and journal in `state.dir`."""

    def __init__(self, config: Config, seed: Path | None = None) -> None:
        super().__init__(config)
        self._directory = _state_directory(config)
        self._replica: Replica | None = None
        self._notes = ""
        """The backstop's latest, in case the disk has refused them."""
        self._backstop = Backstop(self._notes, self._save_notes)
        self._seed = seed
        self._seed_checksum = zlib.crc32(seed.read_bytes()) if seed else None
        self._disk_failed = False
        self._writing, self._saving = asyncio.Lock(), asyncio.Lock()
        self._wake_up = asyncio.Event()

    async def run(self, stop: asyncio.Event) -> None:
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(lambda _: self._wake_up.set())
        with closing(self._directory):
            try:
                self._directory.lock()
                while not stop.is_set():
                    await self._maintain(stopping)
            finally:
                stopping.cancel()
            if self._replica and self._replica.backlog_bytes:
                await self._checkpoint_in_background()
            async with self._writing:  # Requests that were given up on may still be queued.
                self._serve_from(None)

    async def submit(self, payloads: Sequence[bytes], feedback: bool) -> list[Answer]:
        await self.answering()
        async with self._writing:
            replica = self._serving()
            entry = await asyncio.to_thread(self._append, payloads, feedback)
            return await self._process(replica, entry)

    async def retract(self, request: Request, dry_run: bool) -> Record:
        await self.answering()
        async with self._writing:
            tally = await self.call(self._serving().engine.retractions.count, request)
            if dry_run:
                return record_of(request, tally, dry_run)
            await self._command(commands.Begin(request))
        try:
            record = await self._finish(request)
        except UnavailableError as error:
            raise UnfinishedError(f"it is stored, and ends at the next start: {error}") from None
        if isinstance(request, Erase) and not await self._checkpoint_in_background():
            raise UnfinishedError("the files still hold the events; make room and erase again")
        return record

    async def inquire(self, inquiry: Inquiry) -> list[Finding]:
        await self.answering()
        return await self.call(self._serving().answer, inquiry)

    async def _finish(self, request: Request) -> Record:
        """Wait for the model to be learned again, while other requests go on, and adopt it."""
        while True:
            async with self._writing:
                retractions = self._serving().engine.retractions
                if request.id not in retractions.finished and await self.call(
                    retractions.can_finish
                ):
                    await self._command(commands.Finish())
                if record := retractions.finished.get(request.id):
                    return record
            await asyncio.sleep(_POLL_SECONDS)

    async def _command(self, command: commands.Begin | commands.Finish) -> None:
        entry = JournalEntry(self._directory.sequence, command=commands.encode(command))
        await asyncio.to_thread(self._journal, entry)
        await self._process(self._serving(), entry)

    def _serving(self) -> Replica:
        if self._replica is None:
            raise UnavailableError("the service is restoring or stopping; try again")
        return self._replica

    async def _maintain(self, stopping: asyncio.Task[bool]) -> None:
        """Restore the replica or take a checkpoint, or else wait until one of them is needed."""
        self._wake_up.clear()
        if self._replica is None:
            log.info("restoring; the first start on a machine also compiles, which takes a while")
            async with self._writing:
                replica, _ = await self.call(self._restore)
                self._serve_from(replica)
            self.status = "active"
            log.info("active", extra={"state": str(self._directory.path)})
        elif not _checkpoint_is_due(self._replica):
            await self._wake_up.wait()
        elif not await self._checkpoint_in_background():
            await asyncio.wait([stopping], timeout=_RETRY_SECONDS)

    def _serve_from(self, replica: Replica | None) -> None:
        self._replica, self.engine = replica, replica.engine if replica else None

    def _append(self, payloads: Sequence[bytes], feedback: bool) -> JournalEntry:
        now_ms = time.time_ns() // 1_000_000
        entry = JournalEntry.of(
            self._directory.sequence,
            payloads,
            sources=["http-"],  # For generated ids, which must not take over a user's own.
            received_ms=now_ms,
            times_ms=np.full(len(payloads), now_ms),
            feedback=np.ones(len(payloads), np.bool_) if feedback else None,
        )
        self._backstop.screen(entry)
        if self._replica:
            self._replica.embed(entry)
        self._journal(entry)
        return entry

    def _journal(self, entry: JournalEntry) -> None:
        try:
            self._directory.append(entry)
        except OSError as error:
            if not self._disk_failed:
                log.error("cannot write the journal", extra={"cause": error.strerror})
            self._disk_failed = True
            raise UnavailableError(
                f"nothing was stored: {error.strerror}; make room in state.dir and try again"
            ) from None
        self._disk_failed = False

    async def _process(self, replica: Replica, entry: JournalEntry) -> list[Answer]:
        try:
            return await self.call(answers, self._outcomes(replica, entry))
        except RecordError:
            return await self._answer_by_restoring(entry)
        except Exception:
            # The engine may be half way through the entry, which would also stop every restart.
            self._serve_from(None)
            self.status = "restoring"
            self._directory.retract()
            raise
        finally:
            if self._replica is None or _checkpoint_is_due(replica):
                self._wake_up.set()

    async def _answer_by_restoring(self, entry: JournalEntry) -> list[Answer]:
        """Replay the journal, which singles out the record at fault, and answer the others."""
        self.engine, self.status, replica = None, "restoring", None
        try:
            async with self._saving:
                replica, found = await self.call(self._restore, entry.sequence)
            self.status = "active"
            return found
        finally:
            self._serve_from(replica)

    def _save_notes(self, notes: str, dead_letter: tuple[JournalEntry, int] | None) -> None:
        self._notes = notes
        with suppress(OSError):  # A full disk must not stop a restore.
            if dead_letter:
                entry, row = dead_letter
                self._directory.reject(entry.payload(row), KILLER)
            self._directory.save_notes(notes)

    def _outcomes(self, replica: Replica, entry: JournalEntry) -> Iterator[Outcome]:
        for outcome in self._backstop.outcomes(replica, entry):
            if outcome.unmatched:
                with suppress(OSError):  # The metrics count them in any case.
                    self._directory.dead_letter(outcome.unmatched)
            if entry.command:
                self._follow_command(outcome)
            yield outcome

    def _follow_command(self, outcome: Outcome) -> None:
        if outcome.replication and (erased := erased_keys(outcome.replication)) is not None:
            keys = set(erased.tolist())
            # A dead letter does not say whose it is, so with tenants all of them go.
            everyone = self.config.fields.tenant is not None
            self._directory.erase_dead_letters(lambda name: everyone or key_of(name) in keys)
        for record in outcome.retractions:
            commands.announce(record)

    def _restore(self, unanswered: int | None = None) -> tuple[Replica, list[Answer]]:
        """Give the directory's replica, or a new one, and the answers to the entry named."""
        while True:
            self._backstop = Backstop(self._notes or self._directory.notes(), self._save_notes)
            with suppress(RecordError):  # The backstop now knows more.
                return self._try_to_restore(unanswered)

    def _try_to_restore(self, unanswered: int | None) -> tuple[Replica, list[Answer]]:
        found: list[Answer] = []
        commanded = False
        if snapshot := self._directory.snapshot():
            replica = self._open(snapshot)
        else:
            replica = Replica.start(self.config, Snapshot.load(self._seed) if self._seed else None)
        replica.engine.warm_up()  # First, or a crash while compiling would be put down to a record.
        for entry in self._directory.entries() if snapshot else ():
            if entry.sequence == unanswered:
                found = answers(self._outcomes(replica, entry))
            else:
                for outcome in self._backstop.outcomes(replica, entry):
                    if entry.command and outcome.replication:  # A crash may have come in between.
                        self._follow_command(outcome)
            commanded |= bool(entry.command)
        # No entry records this step, so the checkpoint below must follow it.
        finished = replica.engine.retractions.finish()
        if changed := bool(snapshot and replica.reconfigure(replica.configured_settings())):
            replica.engine.warm_up()
        self._directory.resume()
        amended = changed or commanded or finished or self._backstop.needs_checkpoint
        if amended or not snapshot or replica.outdated:
            self._finish_checkpoint(replica, *self._begin_checkpoint(replica))
            self._backstop.checkpointed()
        for record in finished:
            commands.announce(record)
        return replica, found

    def _open(self, snapshot: Snapshot) -> Replica:
        if self._seed and snapshot.extra.get("seed") != self._seed_checksum:
            raise UserError(
                f"--load seeds a new service, and {self._directory.path} holds one already; "
                "drop --load, or choose another state.dir"
            )
        self._seed_checksum = snapshot.extra.get("seed")
        return Replica.restore(snapshot, self.config, seeded=self._seed_checksum is not None)

    async def _checkpoint_in_background(self) -> bool:
        """Tell whether it worked. Requests wait for the copy of the engine, not for the disk."""
        try:
            async with self._writing:
                if (replica := self._replica) is None:
                    return True
                snapshot, covered = await self.call(self._begin_checkpoint, replica)
            async with self._saving:
                await asyncio.to_thread(self._finish_checkpoint, replica, snapshot, covered)
        except OSError as error:
            log.error("cannot write a snapshot", extra={"cause": error.strerror})
            return False
        return True

    def _begin_checkpoint(self, replica: Replica) -> tuple[Snapshot, int]:
        return replica.snapshot({"seed": self._seed_checksum} | self._directory.begin_checkpoint())

    def _finish_checkpoint(self, replica: Replica, snapshot: Snapshot, covered: int) -> None:
        self._directory.finish_checkpoint(snapshot)
        replica.checkpointed(covered)


def recover(config: Config) -> Engine:
    """Give the engine of a service, running or not, with all that it has acknowledged."""
    directory, notes = _state_directory(config), PrivateNotes("")
    with suppress(FileNotFoundError):
        notes = PrivateNotes(directory.notes())
    while True:
        snapshot, entries = directory.peek()
        replica, backstop = Replica.restore(snapshot, Config(), seeded=True), notes.backstop()
        with suppress(RecordError):
            for entry in entries:
                deque(backstop.outcomes(replica, entry), maxlen=0)
            return replica.engine


def _checkpoint_is_due(replica: Replica) -> bool:
    return replica.policy.is_due(replica.backlog_bytes)


def _state_directory(config: Config) -> StateDirectory:
    return StateDirectory((config.state.dir or Path(f"{config.name}-state")).expanduser())
