"""What the HTTP layer needs of a running service, and what the two services share."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.engine.retraction.requests import Record, Request
from streamclf.results import Outcome
from streamclf.results.feedback import LabelStatus
from streamclf.runtime import answer_size, intake
from streamclf.runtime.review.inquiries import Finding, Inquiry

Status = Literal["restoring", "active", "stalled", "standby"]
_Result = TypeVar("_Result")
_SKIPPED = b'{"type":"skipped"}'
_RESTORE_SECONDS = 2
"""How long a request waits for a restore that is under way."""
_URGENT_SECONDS = 0.003
"""A small batch takes the engine less than this."""
_SMALL_BYTES = 8192
"""Predicting no more than this takes less time than handing it to a thread and back."""


class UnavailableError(Exception):
    """The service cannot do this now, and the caller should try again. The message says why."""


class UnfinishedError(Exception):
    """A request is stored and will be carried out, but its end cannot be waited for."""


class Rejected(NamedTuple):
    """A record was refused. The reason may name a field, but never quotes a value."""

    reason: str


Answer = bytes | str | Rejected
"""What became of one record: its prediction or its label's status, as JSON; the id under which it
was queued; or why it was refused."""
PendingAnswer = Answer | asyncio.Future[Answer]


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
        self.stalled_seconds = 0.0
        """How long they have waited with no progress, once that is too long."""
        self._thread = futures.ThreadPoolExecutor(1, thread_name_prefix="engine")
        self._in_use = threading.Lock()

    @abstractmethod
    async def run(self, stop: asyncio.Event) -> None:
        """Restore, then work until `stop` is set. Raises `UserError` if it cannot go on."""

    @abstractmethod
    async def submit(self, payloads: Sequence[bytes], feedback: bool) -> list[Answer]:
        """Take JSON records, and give one answer for each once all are durable."""

    async def submit_awaited(
        self, payloads: Sequence[bytes], feedback: bool
    ) -> Sequence[PendingAnswer]:
        """Do what `submit` does, but give a queued record's future answer in place of its id."""
        return await self.submit(payloads, feedback)

    async def retract(self, request: Request, dry_run: bool) -> Record:
        """Undo or erase, and return once that is complete. Raises `UserError` to refuse."""
        raise UnavailableError("this service cannot undo or erase")

    async def inquire(self, inquiry: Inquiry) -> list[Finding]:
        """Answer a moderator's question, about the events of every shard."""
        raise UnavailableError("this service remembers no events")

    async def predict(
        self, payloads: Sequence[bytes], rows: Sequence[int], explain: bool
    ) -> list[Answer]:
        """Answer each JSON record, and change nothing. A record without an id gets its row."""
        engine = await self.answering()
        brief = not explain and sum(map(len, payloads)) <= _SMALL_BYTES
        return await self.ask(brief, predictions, engine, payloads, rows, explain)

    async def prediction_bytes(self, payloads: Sequence[bytes], learn: bool) -> int:
        """Tell roughly how large the predictions for these JSON records would be together."""
        engine = self.engine
        classes = engine.learner.classes.names if engine else ()
        if learn and len(payloads) > answer_size.FEW_RECORDS:
            config = engine.config if engine else self.config
            classes = await asyncio.to_thread(answer_size.classes_after, payloads, classes, config)
        return len(payloads) * answer_size.prediction_bytes(classes)

    async def stats(self) -> dict[str, Any]:
        """Give the metrics record."""
        return await self.call((await self.answering()).metrics)

    async def charts(self) -> dict[str, Any]:
        """Give the metrics record with what else the dashboard draws, as `Engine.charts` does."""
        return await self.call((await self.answering()).charts)

    async def call(self, work: Callable[..., _Result], *args: Any, urgent: bool = False) -> _Result:
        """Run `work` with the engines to itself, on a thread so that the event loop stays free.

        For `urgent` work the loop stands still for a moment, and does not compete for the GIL.
        """

        def alone() -> _Result:
            with self._in_use:
                return work(*args)

        result = self._thread.submit(alone)
        if urgent:
            with suppress(TimeoutError):  # One that `work` has raised comes again below.
                return result.result(_URGENT_SECONDS)
        return await asyncio.wrap_future(result)

    async def ask(self, brief: bool, work: Callable[..., _Result], *args: Any) -> _Result:
        """Do what `call` does, but do `brief` work right here if the engines are free."""
        encodes = self.engine and self.engine.config.text.encoder
        if brief and not encodes and self._in_use.acquire(blocking=False):
            try:
                return work(*args)
            finally:
                self._in_use.release()
        return await self.call(work, *args)

    async def answering(self) -> Engine:
        """Give the engine, after a short wait if it is being restored."""
        deadline = time.monotonic() + _RESTORE_SECONDS
        while self.engine is None:
            if self.status != "restoring" or time.monotonic() > deadline:
                raise UnavailableError(f"no model here yet (status: {self.status}); try again")
            await asyncio.sleep(0.05)
        return self.engine


def predictions(
    engine: Engine, payloads: Sequence[bytes], rows: Sequence[int], explain: bool
) -> list[Answer]:
    """Answer each JSON record. The caller must have the engine to itself."""
    reshaped = engine.reshaper.from_json(payloads)
    reshaped.batch.positions = np.array(rows)
    return answers(intake.predict(engine, reshaped, explain))


def answers(outcomes: Iterable[Outcome]) -> list[Answer]:
    """Give the outcomes of a batch as one answer for each of its records."""
    found: dict[int, Answer] = {}
    for outcome in outcomes:
        found.update(answers_by_row(outcome))
    return [found[row] for row in range(len(found))]


def answers_by_row(outcome: Outcome) -> dict[int, bytes | Rejected]:
    """Give the answer to each record that an outcome covers, by its row in the entry."""
    first = outcome.first_row
    return {
        **dict(zip((first + outcome.rows).tolist(), outcome.messages.tolist(), strict=True)),
        **{first + row: feedback_answer(status) for row, status in outcome.feedback()},
        **{first + row: Rejected(reason) for row, reason in outcome.rejected},
        **{first + row: _SKIPPED for row in outcome.skipped},
    }


@cache
def feedback_answer(status: LabelStatus) -> bytes:
    return msgspec.json.encode({"type": "feedback", "status": status})
