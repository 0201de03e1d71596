"""What the HTTP layer needs of a running service, and what the two services share."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.metrics.learning_curve import LearningCurve
from streamclf.records.decode import from_json
from streamclf.results import Outcome

Status = Literal["restoring", "active", "standby"]
_Result = TypeVar("_Result")
_RESTORE_SECONDS = 2
"""How long a request waits for a restore that is under way."""
_SMALL_BYTES = 8192
"""Predicting no more than this takes less time than handing it to a thread and back."""


class UnavailableError(Exception):
    """The service cannot do this now, and the caller should try again. The message says why."""


class Rejected(NamedTuple):
    """A record was refused. The reason may name a field, but never quotes a value."""

    reason: str


Answer = bytes | str | Rejected | None
"""What became of one record: its prediction as JSON; the id under which it was queued; why it was
refused; or None for feedback, which has no prediction."""


class Service(ABC):
    """A service gives an engine a durable home. Its methods are called on the event loop."""

    queues: ClassVar[bool] = False
    """Whether `submit` only queues records, and so answers with ids rather than predictions."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.status: Status = "restoring"
        self.engine: Engine | None = None
        """The engine that answers questions, while there is one. Touch it only through `call`."""
        self.lag = 0
        """How many records are waiting to be processed."""
        self.history = LearningCurve()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="engine")
        self._in_use = threading.Lock()

    @abstractmethod
    async def run(self, stop: asyncio.Event) -> None:
        """Restore, then work until `stop` is set. Raises `UserError` if it cannot go on."""

    @abstractmethod
    async def submit(self, payloads: Sequence[bytes], feedback: bool) -> list[Answer]:
        """Take JSON records, and give one answer for each once all are durable."""

    async def predict(
        self, payloads: Sequence[bytes], rows: Sequence[int], explain: bool
    ) -> list[Answer]:
        """Answer each JSON record, and change nothing. A record without an id gets its row."""
        engine = await self.answering()

        def work() -> list[Answer]:
            batch = from_json(payloads)
            batch.positions = np.array(rows)
            return answers(engine.predict(batch, explain, live=True), len(payloads))

        small = not explain and sum(map(len, payloads)) <= _SMALL_BYTES
        if small and self._in_use.acquire(blocking=False):
            try:
                return work()
            finally:
                self._in_use.release()
        return await self.call(work)

    async def stats(self) -> dict[str, Any]:
        """Give the metrics record."""
        return await self.call((await self.answering()).metrics)

    async def call(self, work: Callable[..., _Result], *args: Any) -> _Result:
        """Run `work` with the engines to itself, on a thread so that the event loop stays free."""

        def alone() -> _Result:
            with self._in_use:
                return work(*args)

        return await asyncio.get_running_loop().run_in_executor(self._thread, alone)

    async def answering(self) -> Engine:
        """Give the engine, after a short wait if it is being restored."""
        deadline = time.monotonic() + _RESTORE_SECONDS
        while self.engine is None:
            if self.status != "restoring" or time.monotonic() > deadline:
                raise UnavailableError(f"no model here yet (status: {self.status}); try again")
            await asyncio.sleep(0.05)
        return self.engine


def answers(outcomes: Sequence[Outcome], records: int) -> list[Answer]:
    """Give the outcomes of a batch as one answer for each of its records."""
    found: list[Answer] = [None] * records
    for outcome in outcomes:
        for row, line in zip(outcome.rows.tolist(), outcome.lines().tolist(), strict=True):
            found[row] = line
        for row, reason in outcome.rejected:
            found[row] = Rejected(reason)
    return found
