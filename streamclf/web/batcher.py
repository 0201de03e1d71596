"""Merges concurrent requests into one call of the engine.

There is no timer: a batch is whatever arrived while the one before it ran. A lone request goes at
once, and batches grow with the load.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from streamclf.runtime.service import Answer

BATCH_RECORDS = 4096

_Request = tuple[Sequence[bytes], asyncio.Future[list[Answer]]]


class Batcher:
    """`work` gets the merged records, and the row of each in its own request, counted from 1."""

    def __init__(self, work: Callable[[list[bytes], list[int]], Awaitable[list[Answer]]]) -> None:
        self._work = work
        self._waiting: deque[_Request] = deque()
        self._running: asyncio.Task[None] | None = None

    def ask(self, payloads: Sequence[bytes]) -> Awaitable[list[Answer]]:
        """The answers to these records, which stay together and in order."""
        if self._running is None:
            self._running = asyncio.create_task(self._drain())
        future = self._running.get_loop().create_future()
        self._waiting.append((payloads, future))
        return future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._answer(*self._take())
        finally:
            self._running = None

    def _take(self) -> tuple[list[_Request], list[bytes]]:
        requests: list[_Request] = []
        merged: list[bytes] = []
        while self._waiting and len(merged) < BATCH_RECORDS:
            requests.append(self._waiting.popleft())
            merged += requests[-1][0]
        return requests, merged

    async def _answer(self, requests: list[_Request], merged: list[bytes]) -> None:
        rows = [row for payloads, _ in requests for row in range(1, len(payloads) + 1)]
        try:
            answers = await self._work(merged, rows)
        except Exception as error:
            for _, future in requests:
                with suppress(asyncio.InvalidStateError):
                    future.set_exception(error)
            return
        end = 0
        for payloads, future in requests:
            start, end = end, end + len(payloads)
            if not future.cancelled():
                future.set_result(answers[start:end])
