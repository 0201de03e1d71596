"""Events a second of one worker on a backlog, topic to topic, with the broker on the same cores."""

import argparse
import time
from collections.abc import Iterator
from contextlib import closing

from scripts.benchmarks.common import against, per_second, print_table
from scripts.benchmarks.kafka_common import (
    drain,
    fill,
    one_broker,
    peer,
    records,
    rig_with,
    serving,
)
from scripts.rig import until

ROWS = (("nb", "nb", 35), ("knn", "knn", 35), ("auto", "knn", 20))
"""Our model, River's, and the least ratio."""


def ours(servers: str, args: argparse.Namespace, model: str, backlog: tuple[list, list]) -> float:
    with rig_with(servers, args, model=model) as rig:
        rig.create(rig.events)
        (worker,) = serving(rig)
        fill(rig, *backlog)
        seconds = drain(rig, len(backlog[0]))
        worker.stop()
        assert rig.bounds(rig.results)[1] >= len(backlog[0])
        return len(backlog[0]) / seconds


def theirs(servers: str, args: argparse.Namespace, kind: str, model: str) -> float:
    """Timed once its window is full, between two moments at which results appear."""

    def next_results() -> tuple[int, float]:
        before = max(2000, end())
        return until(lambda: (now := end()) > before and now, 120, 0.02), time.perf_counter()

    def end() -> int:
        return watcher.get_watermark_offsets(partition)[1]

    with rig_with(servers, args) as rig:
        rig.create(rig.events)
        fill(rig, *records(300_000))
        watcher = rig.consumer(**{"isolation.level": "read_uncommitted"})
        with closing(watcher), peer(rig, kind, model, commit_seconds=5):
            (partition,) = rig.partitions(rig.results)
            first, began = next_results()
            time.sleep(1 if args.quick else 10)
            last, ended = next_results()
    return (last - first) / (ended - began)


def rows(servers: str, args: argparse.Namespace) -> Iterator[list[str]]:
    backlog = records(100_000 if args.quick else 2_000_000)
    ours(servers, args, "nb", backlog)  # Warms the broker's compiler, for all alike.
    peers = {}
    for model, rivals, target in ROWS:
        if args.only in model:
            if rivals not in peers:
                peers[rivals] = [theirs(servers, args, kind, rivals) for kind in ("loop", "quix")]
            rate = ours(servers, args, model, backlog)
            rates = map(per_second, [rate, *peers[rivals]])
            yield [f"`{model}`", *rates, against(rate / max(peers[rivals]), target)]


def run(args: argparse.Namespace) -> None:
    header = ["model", "streamclf", "River, aiokafka loop", "River, Quix Streams", "ratio"]
    with one_broker(args) as servers:
        print_table(header, rows(servers, args))
