"""Send files to the events topic or, with no broker set, to a running service over HTTP."""

import argparse
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from streamclf.cli.inputs import Rejections, add_input_arguments, with_mail

if TYPE_CHECKING:
    from streamclf.config import Config
    from streamclf.kafka.publish import Record

Send = Callable[[Sequence["Record"]], Awaitable[list[tuple[int, str]]]]
"""Sends records, and returns the rows that were refused, each with the reason."""
_HTTP_RECORDS = 1000
_TICK_SECONDS = 0.002


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise ValueError(text)
        return value

    return positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, delay=True)
    parser.add_argument(
        "--rate", type=_positive(float), metavar="N", help="events a second (default: full speed)"
    )
    parser.add_argument(
        "--partitions",
        type=_positive(int),
        metavar="N",
        help="of a topic that has to be created (default: kafka.shards)",
    )


def run(args: argparse.Namespace, config: "Config") -> int:
    import asyncio

    began = time.monotonic()
    count = asyncio.run(_publish(args, with_mail(config, args.files)))
    kafka = config.kafka
    target = f"topic {kafka.events_topic}" if kafka.bootstrap_servers else config.http.url
    seconds = time.monotonic() - began
    print(f"published {count:,} records to {target} in {seconds:.1f} s", file=sys.stderr)
    return 0


async def _publish(args: argparse.Namespace, config: "Config") -> int:
    import asyncio

    from streamclf.files.stream import Stream

    chunks = iter(Stream(args.files, config, order=args.order, delay=args.delay, need_label=False))
    chunk = await asyncio.to_thread(next, chunks, None)  # A bad file is named before a bad broker.
    rejections, pace, count = Rejections(), _Pace(args.rate), 0
    async with _destination(config, args.partitions) as send:
        while chunk is not None:
            rejections.report(chunk, chunk.errors.items())
            async for records in pace.slices(chunk.payloads(config.fields)):
                refused = await send(records)
                rejections.report(chunk, refused)
                count += len(records) - len(refused)
            chunk = await asyncio.to_thread(next, chunks, None)
    rejections.close()
    return count


class _Pace:
    """Lets events through at a steady rate. Their late labels go along for free."""

    def __init__(self, rate: float | None) -> None:
        self._gap = 1 / rate if rate else 0.0
        self._due = 0.0

    async def slices(self, records: Sequence["Record"]) -> AsyncIterator[Sequence["Record"]]:
        import asyncio

        if not self._gap:
            yield records
            return
        # Time lost waiting for input is not made up for in a burst.
        self._due, begin = max(self._due, time.monotonic() - 0.1 * bool(self._due)), 0
        for end, (*_, feedback) in enumerate(records):
            if not feedback:
                if self._due > time.monotonic():
                    yield records[begin:end]
                    begin = end
                    await asyncio.sleep(max(self._due - time.monotonic(), _TICK_SECONDS))
                self._due += self._gap
        yield records[begin:]


@asynccontextmanager
async def _destination(config: "Config", partitions: int | None) -> AsyncIterator[Send]:
    if config.kafka.bootstrap_servers:
        from streamclf.kafka.publish import publisher

        async with publisher(config.kafka, partitions or config.kafka.shards) as kafka:
            yield kafka.send
        return
    from streamclf.web.client import Client

    async def post(records: Sequence["Record"]) -> list[tuple[int, str]]:
        refused = []
        for first in range(0, len(records), _HTTP_RECORDS):
            part = records[first : first + _HTTP_RECORDS]
            answers = client.send("/events", [value for _, _, value, _ in part])
            for (row, *_), answer in zip(part, answers, strict=True):
                if answer["type"] == "rejected":
                    refused.append((row, answer["reason"]))
        return refused

    with Client(config.http.url, config.http.secret(), start_up=30) as client:
        yield post
