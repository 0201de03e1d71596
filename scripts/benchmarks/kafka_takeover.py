"""How long results pause when a standby takes over a large state, and what snapshots cost."""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from scripts.benchmarks.common import print_table
from scripts.benchmarks.kafka_common import (
    Traffic,
    drain,
    fill,
    one_broker,
    records,
    rig_with,
    serving,
)
from scripts.rig import Process, Rig, until
from streamclf.config.kafka import KafkaConfig
from streamclf.runtime.checkpoint_policy import BUSY_RATIO


def row(name: str, value: float, limit: float | None, unit: str = " s") -> list[str]:
    verdict = "" if limit is None else f"{limit:g}{unit}, {'met' if value <= limit else 'SHORT'}"
    return [name, f"{value:.1f}{unit}", verdict]


def pause(traffic: Traffic, fault: Callable[[], None]) -> float:
    """From the fault until an event sent after it has been answered and results flow again."""
    time.sleep(2)
    began, first = time.perf_counter(), len(traffic.received)
    fault()
    traffic.latencies(0.1)
    arrivals = np.array([began, *list(traffic.received.values())[first:]])
    return arrivals[np.diff(arrivals).argmax() + 1] - began


def standby(rig: Rig) -> tuple[Process, float]:
    began, worker = time.perf_counter(), rig.start("serve")
    worker.await_log("status is standby")
    return worker, time.perf_counter() - began


def rows(rig: Rig, slice_: int) -> Iterator[list[str]]:
    rig.create(rig.events)
    (active,) = serving(rig)
    backlog = seconds = 0
    for n in range(10):  # The last tenth has no labels, and waits.
        keys, values = records(slice_, n * slice_, labelled=n < 9)
        backlog += sum(map(len, values))
        fill(rig, keys, values)
        seconds += drain(rig, (n + 1) * (slice_ + 1) - 1)
    until(lambda: not any(True for _ in rig.messages(f"{rig.name}-journal")), 120, 1)
    snapshot = active.logged("snapshot saved")[-1]
    between = BUSY_RATIO * snapshot["state_bytes"] * seconds / backlog
    yield row(f"a snapshot of {snapshot['bytes'] / 1e6:.0f} MB", snapshot["seconds"], None)
    yield row(
        "that, of a backlog's time between snapshots", 100 * snapshot["seconds"] / between, 10, "%"
    )
    second, loading = standby(rig)
    yield row("a new worker becomes a warm standby", loading, None)
    session = KafkaConfig().session_timeout_ms / 1000
    with closing(Traffic(rig, 1000)) as traffic:
        yield row("takeover after kill -9", pause(traffic, active.kill), session + 5)
        standby(rig)
        yield row("takeover after SIGTERM", pause(traffic, second.stop), 5)


def run(args: argparse.Namespace) -> None:
    with one_broker(args) as servers, rig_with(servers, args, model="nb") as rig:
        print_table(["measure", "result", "at most"], rows(rig, 30_000 if args.quick else 10**6))
