"""Send files to the events topic or, with no broker set, to a running service over HTTP."""

import argparse
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from streamclf.cli.arguments import add_input_arguments
from streamclf.cli.reporting import Reporter

if TYPE_CHECKING:
    from streamclf.config import Config
    from streamclf.files.chunk import Payload

Send = Callable[[Sequence["Payload"]], Awaitable[list[tuple[int, str]]]]
"""Such a function sends records, and returns the rows that were refused, each with the reason."""
_HTTP_RECORDS = 1000
"""A request carries this many records at most."""
_TICK_SECONDS = 0.002
"""No pause is shorter, so a high rate is kept by sending several records at once."""
_CATCH_UP_SECONDS = 0.1
"""Only this much of the time lost waiting for input is made up for in a burst."""


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    """Make an argparse type for a positive, finite number."""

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

    from streamclf.files.implied_settings import config_for

    began = time.monotonic()
    count = asyncio.run(_publish(args, config_for(args.files, config)))
    kafka = config.kafka
    target = f"topic {kafka.events_topics[0]}" if kafka.bootstrap_servers else config.http.url
    seconds = time.monotonic() - began
    print(f"published {count:,} records to {target} in {seconds:.1f} s", file=sys.stderr)
    return 0


async def _publish(args: argparse.Namespace, config: "Config") -> int:
    """Send every readable record, and return how many were accepted."""
    import asyncio

    from streamclf.files.file_stream import FileStream

    chunks = iter(
        FileStream(args.files, config, order=args.order, delay=args.delay, need_label=False)
    )
    chunk = await asyncio.to_thread(next, chunks, None)  # A bad file is named before a bad broker.
    reporter, limiter, count = Reporter(), _RateLimiter(args.rate), 0
    async with _destination(config, args.partitions) as send:
        while chunk is not None:
            reporter.on_rejected(chunk, chunk.errors.items())
            async for records in limiter.slices(chunk.payloads(config.fields)):
                refused = await send(records)
                reporter.on_rejected(chunk, refused)
                count += len(records) - len(refused)
            chunk = await asyncio.to_thread(next, chunks, None)
    reporter.finish()
    return count


class _RateLimiter:
    """The limiter lets events through at a steady rate. Their late labels do not count."""

    def __init__(self, rate: float | None) -> None:
        self._gap = 1 / rate if rate else 0.0
        self._due = 0.0

    async def slices(self, records: Sequence["Payload"]) -> AsyncIterator[Sequence["Payload"]]:
        """Yield the records in slices, each when it is due."""
        import asyncio

        if not self._gap:
            yield records
            return
        self._due, begin = max(self._due, time.monotonic() - _CATCH_UP_SECONDS * bool(self._due)), 0
        for end, record in enumerate(records):
            if not record.feedback:
                if self._due > time.monotonic():
                    yield records[begin:end]
                    begin = end
                    await asyncio.sleep(max(self._due - time.monotonic(), _TICK_SECONDS))
                self._due += self._gap
        yield records[begin:]


@asynccontextmanager
async def _destination(config: "Config", partitions: int | None) -> AsyncIterator[Send]:
    """Connect to the broker if one is set, or else to the service."""
    if config.kafka.bootstrap_servers:
        from streamclf.kafka.file_producer import publisher

        async with publisher(config, partitions or config.kafka.shards) as kafka:
            yield kafka.send
        return
    from streamclf.web.client import Client

    async def post(records: Sequence["Payload"]) -> list[tuple[int, str]]:
        refused = []
        for first in range(0, len(records), _HTTP_RECORDS):
            part = records[first : first + _HTTP_RECORDS]
            answers = client.send("/events", [record.value for record in part])
            for record, answer in zip(part, answers, strict=True):
                if answer["type"] == "rejected":
                    refused.append((record.row, answer["reason"]))
        return refused

    with Client(config.http.url, config.http.secret(), start_up=30) as client:
        yield post
