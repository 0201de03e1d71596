"""From producing an event to reading its committed prediction, with KNN under a steady load."""

import argparse
import time
from contextlib import closing

import numpy as np

from scripts.benchmarks.common import against, print_table
from scripts.benchmarks.kafka_common import Traffic, one_broker, peer, rig_with, serving
from scripts.rig import Rig, until


def latencies(rig: Rig, rate: int, seconds: float) -> list[float]:
    """The seconds from topic to topic of each event, once the traffic has settled."""
    with closing(Traffic(rig, rate)) as traffic:
        until(lambda: traffic.received and len(traffic.sent) - len(traffic.received) < rate / 10)
        time.sleep(seconds / 8)
        return traffic.latencies(seconds)


def measure(rig: Rig, rate: int, seconds: float) -> np.ndarray:
    """The median and the 99th percentile, in milliseconds."""
    return 1000 * np.percentile(latencies(rig, rate, seconds), [50, 99])


def ours(servers: str, args: argparse.Namespace, rate: int, seconds: float) -> np.ndarray:
    with rig_with(servers, args, model="knn") as rig:
        rig.create(rig.events)
        serving(rig)
        return measure(rig, rate, seconds)


def quix(servers: str, args: argparse.Namespace, commit_ms: int, seconds: float) -> np.ndarray:
    with rig_with(servers, args) as rig:
        rig.create(rig.events)
        with peer(rig, "quix", "knn", commit_ms / 1000):
            return measure(rig, 1000, seconds)


def run(args: argparse.Namespace) -> None:
    seconds = 3 if args.quick else 15
    with one_broker(args) as servers:
        # Both clients' kinds of request warm the broker's compiler.
        ours(servers, args, 1000, 1.5 * seconds)
        quix(servers, args, 5, seconds)
        peers = {ms: quix(servers, args, ms, seconds) for ms in (5, 10, 20)}
        own = {rate: ours(servers, args, rate, seconds) for rate in (1000, 10_000)}
    best = min(p99 for _, p99 in peers.values())
    rows = [(f"Quix Streams, commit every {ms} ms", 1000, *peers[ms], "") for ms in peers]
    for rate, target in ((1000, 1.5), (10_000, 1)):
        rows.append(("streamclf", rate, *own[rate], against(best / own[rate][1], target)))
    print_table(
        ["service", "events/s", "median ms", "p99 ms", "Quix's best p99 over ours"],
        ([name, f"{rate:,}", f"{p50:.1f}", f"{p99:.1f}", x] for name, rate, p50, p99, x in rows),
    )
