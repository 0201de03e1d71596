"""POST /events?wait=true at 1,000 events a second, beside the latency from topic to topic."""

import argparse
import asyncio
import re
import time
from urllib.parse import urlsplit

import numpy as np
import uvloop

from scripts.benchmarks.common import print_table
from scripts.benchmarks.kafka_common import one_broker, records, rig_with, serving
from scripts.benchmarks.kafka_latency import measure
from scripts.rig import Process

RATE, ALLOWED_MS = 1000, 10
HEAD = b"POST /events?wait=true HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


async def post_steadily(url: str, bodies: list[bytes]) -> list[float]:
    """Send each on time, whatever has become of those before, and give the seconds to answer."""
    address, idle = urlsplit(url), []

    async def post(body: bytes) -> float:
        began = time.perf_counter()
        opening = asyncio.open_connection
        reader, writer = idle.pop() if idle else await opening(address.hostname, address.port)
        writer.write(HEAD % len(body) + body)
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        if not answer.startswith(b'{"type":"prediction"'):
            raise SystemExit(f"a request failed: {answer.decode()}")
        idle.append((reader, writer))
        return time.perf_counter() - began

    began, posts = time.perf_counter(), []
    for number, body in enumerate(bodies):
        if (early := began + number / RATE - time.perf_counter()) > 0:
            await asyncio.sleep(max(early, 0.001))
        posts.append(asyncio.create_task(post(body)))
    seconds = await asyncio.gather(*posts)
    for _, writer in idle:
        writer.close()
    return seconds


def over_http(worker: Process, seconds: float, first: int) -> np.ndarray:
    """The median and the 99th percentile in milliseconds, after a second to settle."""
    _, bodies = records(int(RATE * (seconds + 1)), first)
    taken = uvloop.run(post_steadily(worker.await_log("listening")["url"], bodies))
    return 1000 * np.percentile(taken[RATE:], [50, 99])


def run(args: argparse.Namespace) -> None:
    seconds = 3 if args.quick else 15
    with one_broker(args) as servers, rig_with(servers, args, model="knn") as rig:
        rig.create(rig.events)
        (owner,) = serving(rig)
        over_http(owner, 1.5 * seconds, 0)  # Warms the broker's compiler.
        owner.stop()  # Or it would still follow the journal.
        (owner,) = serving(rig)
        rows = {"HTTP, the owner": over_http(owner, seconds, 100_000)}
        (standby := rig.start("serve")).await_log("status is standby")
        rows["HTTP, a standby"] = over_http(standby, seconds, 200_000)
        standby.stop()
        rows["topic to topic"] = measure(rig, RATE, seconds)  # Last, with the broker at its best.
    base = rows["topic to topic"][1]
    print_table(
        ["path", "median ms", "p99 ms", f"p99 over topic to topic; the goal is {ALLOWED_MS} ms"],
        (
            [name, f"{p50:.1f}", f"{p99:.1f}", f"{p99 - base:+.1f}"]
            for name, (p50, p99) in rows.items()
        ),
    )
