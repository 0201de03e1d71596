"""History by key: what it finds in simulated streams, and what shards and a long wait cost."""

import argparse
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from sklearn.metrics import average_precision_score

from scripts.benchmarks.common import print_table
from scripts.keyed_streams import STREAMS, KeyedStream
from streamclf.config.sources import put, validate
from streamclf.engine import Engine
from streamclf.records.decode import from_json

SHARDS = 4


def risks(
    stream: KeyedStream, settings: dict[str, Any], shards: int = 1, lag: int = 10_000
) -> np.ndarray:
    """Give each event's probability of the positive class.

    Events are dealt to the shards by id, which hear from each other after every `lag` records.
    """
    nested: dict[str, Any] = {}
    cluster = {"kafka.shards": shards, "kafka.bootstrap_servers": "none"} if shards > 1 else {}
    for key, value in (stream.settings | settings | cluster).items():
        put(nested, key, value)
    engines = [Engine(validate(nested)) for _ in range(shards)]
    found = np.zeros(len(stream.truth))
    for begin in range(0, len(stream.records), lag):
        sent = []
        for shard, engine in enumerate(engines):
            own = [
                each for each in stream.records[begin : begin + lag] if each["id"] % shards == shard
            ]
            for outcome in engine.process(from_json(list(map(msgspec.json.encode, own)))):
                sent.append((engine, outcome.replication))
                if stream.positive in outcome.classes:
                    ids = [own[row]["id"] for row in outcome.rows.tolist()]
                    found[ids] = outcome.proba[:, outcome.classes.index(stream.positive)]
        for engine in engines:
            for sender, messages in sent:
                engine.replicate(b"" if sender is engine else messages)
    return np.nan_to_num(found)


def precision(stream: KeyedStream, *arguments: Any) -> float:
    """Give the average precision over the last two fifths of the events."""
    first = len(stream.truth) * 3 // 5
    return average_precision_score(stream.truth[first:], risks(stream, *arguments)[first:])


def _rows(args: argparse.Namespace) -> Iterator[list[str]]:
    for name, make in STREAMS.items():
        if args.only in name:
            stream = make(scale=0.05 if args.quick else 1.0)
            runs = [({"fields.keys": []},), ({},), ({}, SHARDS, 200)]
            yield [
                name,
                f"{stream.truth.mean():.1%}",
                *(f"{precision(stream, *r):.2f}" for r in runs),
            ]


def run(args: argparse.Namespace) -> None:
    print("Average precision. Shards hear from each other after every 200 records.\n")
    print_table(
        ["Stream", "Positive", "`fields.keys = []`", "Default", f"{SHARDS} shards"], _rows(args)
    )
    if args.only in "long wait":
        stream = STREAMS["payments"](scale=0.05 if args.quick else 1.0)
        sizes = 640, 1  # A week of these payments takes about 10 MiB.
        found = (f"{precision(stream, {'labels.memory_mb': size}):.2f}" for size in sizes)
        print_table(["`labels.memory_mb`", "Payments"], zip(sizes, found, strict=True))
