"""POST /events?wait=true at 1,000 events a second, beside the latency from topic to topic.

The paths take turns, on an owner with a standby, since the broker's pauses and its compiler's
progress would otherwise decide each p99.
"""

import argparse
import asyncio
import re
import time
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import uvloop

from scripts.benchmarks.common import print_table
from scripts.benchmarks.kafka_common import one_broker, records, rig_with, serving
from scripts.benchmarks.kafka_latency import latencies
from scripts.rig import Process, Rig

RATE, ALLOWED_MS = 1000, 10
TURN_SECONDS = 4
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


def over_http(rig: Rig, worker: Process) -> list[float]:
    """The seconds that each request of a turn takes, after half a second to settle."""
    _, bodies = records(RATE * TURN_SECONDS + RATE // 2, rig.bounds(rig.events)[1])
    return uvloop.run(post_steadily(worker.await_log("listening")["url"], bodies))[RATE // 2 :]


def run(args: argparse.Namespace) -> None:
    with one_broker(args) as servers, rig_with(servers, args, model="knn") as rig:
        rig.create(rig.events)
        (owner,) = serving(rig)
        (standby := rig.start("serve")).await_log("status is standby")
        paths = {
            "topic to topic": partial(latencies, rig, RATE, TURN_SECONDS),
            "HTTP, the owner": partial(over_http, rig, owner),
            "HTTP, a standby": partial(over_http, rig, standby),
        }
        untimed, timed = (0, 1) if args.quick else (2, 6)
        rounds = [[turn() for turn in paths.values()] for _ in range(untimed + timed)][untimed:]
    pooled = map(np.concatenate, zip(*rounds, strict=True))
    rows = {
        name: 1000 * np.percentile(seconds, [50, 99])
        for name, seconds in zip(paths, pooled, strict=True)
    }
    base = rows["topic to topic"][1]
    print_table(
        ["path", "median ms", "p99 ms", f"p99 over topic to topic; the goal is {ALLOWED_MS} ms"],
        (
            [name, f"{p50:.1f}", f"{p99:.1f}", f"{p99 - base:+.1f}"]
            for name, (p50, p99) in rows.items()
        ),
    )
