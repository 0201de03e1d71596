"""The service with no broker: records go to a local journal, and only then to the engine."""

import asyncio
import logging
import time
import zlib
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from streamclf.config import Config
from streamclf.config import saved as saved_settings
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.metrics.learning_curve import History
from streamclf.persist.directory import Directory
from streamclf.persist.journal import Entry, apply
from streamclf.persist.snapshot import Snapshot
from streamclf.results import Outcome
from streamclf.runtime.service import Answer, Service, UnavailableError, answers

_RETRY_SECONDS = 10
_log = logging.getLogger(__name__)


class StandaloneService(Service):
    def __init__(self, config: Config, seed: Path | None = None) -> None:
        super().__init__(config)
        self._directory = _directory(config)
        self._seed = seed
        self._seed_checksum = zlib.crc32(seed.read_bytes()) if seed else None
        self._uncharted = 0
        self._disk_failed = False
        self._writing = asyncio.Lock()
        self._attention = asyncio.Event()

    async def run(self, stop: asyncio.Event) -> None:
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(lambda _: self._attention.set())
        with closing(self._directory):
            try:
                self._directory.lock()
                while not stop.is_set():
                    await self._attend(stopping)
            finally:
                stopping.cancel()
            if self.engine and self._directory.backlog:
                await self._checkpoint()
            async with self._writing:  # Requests that were given up on may still be queued.
                self.engine = None

    async def _attend(self, stopping: asyncio.Task[bool]) -> None:
        self._attention.clear()
        if self.engine is None:
            _log.info("restoring; the first start on a machine also compiles, which takes a while")
            async with self._writing:
                self.engine = await self.call(self._restore)
            self.status = "active"
            _log.info("active", extra={"state": str(self._directory.path)})
        elif not self._checkpoint_is_due():
            await self._attention.wait()
        elif not await self._checkpoint():
            await asyncio.wait([stopping], timeout=_RETRY_SECONDS)

    async def submit(self, payloads: Sequence[bytes], feedback: bool) -> list[Answer]:
        await self.answering()
        async with self._writing:
            if self.engine is None:
                raise UnavailableError("the service is restoring or stopping; try again")
            entry = await asyncio.to_thread(self._store, payloads, feedback)
            return await self._process(self.engine, entry)

    def _store(self, payloads: Sequence[bytes], feedback: bool) -> Entry:
        entry = Entry.of(
            self._directory.sequence,
            payloads,
            sources=["http-"],  # For generated ids, which must not take over a user's own.
            times_ms=np.full(len(payloads), time.time_ns() // 1_000_000),
            feedback=np.ones(len(payloads), np.bool_) if feedback else None,
        )
        try:
            self._directory.append(entry)
        except OSError as error:
            if not self._disk_failed:
                _log.error("cannot write the journal", extra={"cause": error.strerror})
            self._disk_failed = True
            raise UnavailableError(
                f"nothing was stored: {error.strerror}; make room in state.dir and try again"
            ) from None
        self._disk_failed = False
        return entry

    async def _process(self, engine: Engine, entry: Entry) -> list[Answer]:
        def work() -> list[Answer]:
            outcomes = self._apply(engine, entry)
            if unmatched := [label for outcome in outcomes for label in outcome.unmatched]:
                with suppress(OSError):  # The metrics count them in any case.
                    self._directory.dead_letter(unmatched)
            return answers(outcomes, len(entry))

        try:
            return await self.call(work)
        except Exception:
            # The engine may be half way through the entry, which would also stop every restart.
            self.engine, self.status = None, "restoring"
            self._directory.retract()
            raise
        finally:
            if self.engine is None or self._checkpoint_is_due():
                self._attention.set()

    def _apply(self, engine: Engine, entry: Entry) -> list[Outcome]:
        outcomes = apply(engine, entry)
        self._uncharted += len(entry)
        if self._uncharted >= max(self.history.step, 20):
            self.history.add(engine.metrics())
            self._uncharted = 0
        return outcomes

    def _restore(self) -> Engine:
        snapshot = self._directory.snapshot()
        if snapshot is None:
            return self._begin()
        if self._seed and snapshot.extra.get("seed") != self._seed_checksum:
            raise UserError(
                f"--load seeds a new service, and {self._directory.path} holds one already; "
                "drop --load, or choose another state.dir"
            )
        self._seed_checksum = snapshot.extra.get("seed")
        self.history = History(snapshot.extra.get("history", ()))
        wanted = self.config
        if self._seed_checksum is not None:  # What was left unset came from the seed.
            wanted = saved_settings.adopted(snapshot.settings, wanted)
        saved_settings.check(snapshot.settings, wanted, from_file=False)
        if saved_settings.saved(wanted)["all"] == snapshot.settings["all"]:
            return self._catch_up(Engine.restore(snapshot, wanted))
        # The journal must give the answers that it gave, so new settings begin after it.
        engine = Engine.restore(self._catch_up(_as_it_ran(snapshot)).snapshot(), wanted)
        self._directory.finish_checkpoint(self._snapshot(engine))
        return engine

    def _catch_up(self, engine: Engine) -> Engine:
        engine.warm_up()
        for entry in self._directory.entries():
            self._apply(engine, entry)
        self._directory.resume()
        return engine

    def _begin(self) -> Engine:
        if self._seed:
            engine = Engine.restore(Snapshot.load(self._seed), self.config, adopt=True)
        else:
            engine = Engine(self.config)
        engine.warm_up()
        self._directory.resume()
        self._directory.finish_checkpoint(self._snapshot(engine))
        return engine

    def _checkpoint_is_due(self) -> bool:
        return self._directory.backlog >= self.config.state.journal_mb << 20

    async def _checkpoint(self) -> bool:
        """Requests wait for the copy of the engine, but not for its way to the disk."""
        try:
            async with self._writing:
                if self.engine is None:
                    return True
                snapshot = await self.call(self._snapshot, self.engine)
                covered = self._directory.backlog
            await asyncio.to_thread(self._directory.finish_checkpoint, snapshot)
        except OSError as error:
            _log.error("cannot write a snapshot", extra={"cause": error.strerror})
            return False
        self._directory.backlog -= covered
        return True

    def _snapshot(self, engine: Engine) -> Snapshot:
        extra = {"seed": self._seed_checksum, "history": [list(p) for p in self.history.points]}
        return engine.snapshot(extra | self._directory.begin_checkpoint())


def recover(config: Config) -> Engine:
    """The engine of a service, running or not, with all that it has acknowledged."""
    snapshot, entries = _directory(config).peek()
    engine = _as_it_ran(snapshot)
    for entry in entries:
        apply(engine, entry)
    return engine


def _as_it_ran(snapshot: Snapshot) -> Engine:
    return Engine.restore(snapshot, Config(), adopt=True)


def _directory(config: Config) -> Directory:
    return Directory((config.state.dir or Path(f"{config.name}-state")).expanduser())
