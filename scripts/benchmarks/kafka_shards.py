"""What shards gain in speed, and what they cost in accuracy, with the default model."""

import argparse
import time
from collections.abc import Iterator
from contextlib import closing

from scripts.benchmarks.common import against, per_second, print_table, public_data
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

PARTITIONS = 8


def backlog(
    servers: str, args: argparse.Namespace, shards: int, events: tuple
) -> tuple[float, float]:
    """Events a second, and the CPU seconds of the busiest worker. Each shard has its own."""
    with rig_with(servers, args, kafka__shards=shards) as rig:
        rig.create(rig.events, PARTITIONS)
        workers = serving(rig, shards)
        before = [worker.cpu_seconds() for worker in workers]
        fill(rig, *events)
        rate = len(events[0]) / drain(rig, len(events[0]))
        until(lambda: idle(workers), 120, 0)  # The last replicated examples count too.
        return rate, max(w.cpu_seconds() - used for w, used in zip(workers, before, strict=True))


def warm(servers: str, args: argparse.Namespace) -> None:
    """Small transactions, then large ones, so that the broker's compiler has done its work."""
    with rig_with(servers, args, kafka__shards=2) as rig:
        rig.create(rig.events, PARTITIONS)
        serving(rig, 2)
        with closing(Traffic(rig, 2000)):
            time.sleep(2 if args.quick else 30)
    backlog(servers, args, 2, records(100_000 if args.quick else 1_000_000, labelled=0.1))


def idle(workers: list[Process]) -> bool:
    before = sum(worker.cpu_seconds() for worker in workers)
    time.sleep(0.5)
    return sum(worker.cpu_seconds() for worker in workers) - before < 0.03 * len(workers)


def accuracy(rig: Rig, events: int) -> float:
    def final() -> list[dict]:
        return [m for m in rig.read(rig.results, "metrics") if m["events"] == events]

    return 100 * until(final, 120, 0.5)[-1]["accuracy"]


def accuracies(servers: str, args: argparse.Namespace, name: str) -> tuple[float, float]:
    """Of one shard and of four, reading the same topic as it is written."""
    with rig_with(servers, args) as one:
        one.create(one.events, 4)
        with rig_with(servers, args, kafka__shards=4, kafka__events_topic=one.events) as four:
            serving(one)
            serving(four)
            rate = 20_000 if args.quick else 1000
            one.start("publish", public_data(args, name), f"--rate={rate}").finish()
            events = sum(one.bounds(one.events, partition)[1] for partition in range(4))
            return accuracy(one, events), accuracy(four, events)


def rows(servers: str, args: argparse.Namespace) -> Iterator[list[str]]:
    warm(servers, args)
    if args.only in "speed":
        events = records(100_000 if args.quick else 2_000_000, labelled=0.1)
        (one, whole), (two, _), (_, part) = (backlog(servers, args, n, events) for n in (1, 2, 8))
        yield ["events/s, 2 shards", per_second(one), per_second(two), against(two / one, 1.5)]
        yield [
            "CPU time a shard, 8 shards",
            f"{whole:.1f} s",
            f"{part:.1f} s",
            against(whole / part, 5),
        ]
    for name in ("streams/adult.csv.gz", "text/sms.csv.gz"):
        if args.only in f"accuracy {name}":
            one, four = accuracies(servers, args, name)
            verdict = f"{four - one:+.2f} (target -0.5, {'met' if four >= one - 0.5 else 'SHORT'})"
            yield [f"accuracy on {name}, 4 shards", f"{one:.2f}%", f"{four:.2f}%", verdict]


def run(args: argparse.Namespace) -> None:
    with one_broker(args) as servers:
        print_table(["measure", "one shard", "several", "change"], rows(servers, args))
