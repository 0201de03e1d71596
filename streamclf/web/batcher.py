"""Concurrent requests are merged into one call of the engine, as in a group commit.

There is no timer: a batch is whatever arrived while the one before it ran. A lone request goes at
once, and batches grow with the load.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from streamclf.runtime.service import PendingAnswer

BATCH_RECORDS = 4096
"""No more requests join a batch that has this many records."""
_SPACING_SECONDS = 0.02
"""A batch whose answers come later, from a shard's commit, holds up the next for this long at most.
Sending sooner would take the processor from that commit, and bring no answer earlier."""

_Request = tuple[Sequence[bytes], asyncio.Future[Sequence[PendingAnswer]]]


class RequestBatcher:
    """The batcher calls `work` with the records, and the row of each in its request, from 1."""

    def __init__(
        self, work: Callable[[list[bytes], list[int]], Awaitable[Sequence[PendingAnswer]]]
    ) -> None:
        self._work = work
        self._queue: deque[_Request] = deque()
        self._running: asyncio.Task[None] | None = None

    def submit(self, payloads: Sequence[bytes]) -> Awaitable[Sequence[PendingAnswer]]:
        """Queue records, which stay together and in order, and give their answers to await."""
        if self._running is None:
            self._running = asyncio.create_task(self._drain())
        future = self._running.get_loop().create_future()
        self._queue.append((payloads, future))
        return future

    async def _drain(self) -> None:
        try:
            while self._queue:
                next_at = time.perf_counter() + _SPACING_SECONDS
                answers = await self._run_batch(*self._next_batch())
                if answers and isinstance(answers[-1], asyncio.Future):
                    await asyncio.wait([answers[-1]], timeout=next_at - time.perf_counter())
        finally:
            self._running = None

    def _next_batch(self) -> tuple[list[_Request], list[bytes]]:
        """Dequeue whole requests, and return them with their records end to end."""
        requests: list[_Request] = []
        merged: list[bytes] = []
        while self._queue and len(merged) < BATCH_RECORDS:
            requests.append(self._queue.popleft())
            merged += requests[-1][0]
        return requests, merged

    async def _run_batch(
        self, requests: list[_Request], merged: list[bytes]
    ) -> Sequence[PendingAnswer]:
        """Give each request its share of the answers, which are also returned, or the exception."""
        rows = [row for payloads, _ in requests for row in range(1, len(payloads) + 1)]
        try:
            answers = await self._work(merged, rows)
        except Exception as error:
            for _, future in requests:
                with suppress(asyncio.InvalidStateError):
                    future.set_exception(error)
            return []
        end = 0
        for payloads, future in requests:
            start, end = end, end + len(payloads)
            if not future.cancelled():
                future.set_result(answers[start:end])
        return answers
