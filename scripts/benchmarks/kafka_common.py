"""What the Kafka benchmarks share: a broker, backlogs, steady traffic and the peers."""

import argparse
import asyncio
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import polars as pl
from confluent_kafka import Producer, TopicPartition

from scripts import broker
from scripts.benchmarks.common import python_peer, synthetic
from scripts.rig import Process, Rig, until
from streamclf.config.kafka import KafkaConfig
from streamclf.kafka.client.producer import ProduceBatch, open_producer
from streamclf.kafka.client.record_batches import strings

PEERS = ("river==0.27.*", "quixstreams==3.28.*", "aiokafka==0.15.*", "msgspec", "uvloop")
PROMPT = {"socket.nagle.disable": True}


@contextmanager
def one_broker(args: argparse.Namespace) -> Iterator[str]:
    with broker.running(args.scratch) as (one,):
        yield one.address


def records(rows: int, first: int = 0, labelled: float = 1) -> tuple[list[bytes], list[bytes]]:
    """Keys and JSON values: an id, 8 numbers and, for that share of them, a label."""
    number = pl.int_range(first, first + rows)
    label = pl.when(number % 100 < 100 * labelled).then(pl.col("label"))
    table = synthetic(rows, 8, seed=first).with_columns(label, id="e" + number.cast(pl.String))
    return table["id"].cast(pl.Binary).to_list(), table.write_ndjson().encode().splitlines()


def fill(rig: Rig, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
    """In one transaction, so that a waiting worker sees the whole backlog at once."""
    batch, partitions = ProduceBatch(), len(rig.partitions(rig.events))
    batch.add_by_key(rig.events, partitions, 1_000_000, strings(keys), strings(values))
    kafka = KafkaConfig(bootstrap_servers=rig.client["bootstrap.servers"])

    async def send() -> None:
        async with open_producer(kafka, [rig.events], "fill") as producer, producer.transaction():
            await producer.send(batch)

    asyncio.run(send())


def serving(rig: Rig, workers: int = 1) -> list[Process]:
    """Start workers, and wait until each has its share of the shards."""
    started = [rig.start("serve") for _ in range(workers)]
    share = rig.settings.get("kafka.shards", 1) // workers

    def settled(worker: Process) -> bool:
        shards = worker.logged("shards assigned")[-1]["shards"]
        return len(shards) == share and worker.logged("status")[-1]["status"] == "active"

    for worker in started:
        worker.await_log("status is active")
    until(lambda: all(map(settled, started)))
    return started


def drain(rig: Rig, offsets: int) -> float:
    """The seconds until the service has committed that many input offsets."""
    began = time.perf_counter()
    until(lambda: rig.committed() >= offsets, 900, 0.02)
    return time.perf_counter() - began


@contextmanager
def peer(rig: Rig, kind: str, model: str, commit_seconds: float) -> Iterator[None]:
    """River reading `rig.events` into `rig.results`, in an aiokafka "loop" or in "quix"."""
    script = Path(__file__).with_name("kafka_peers.py")
    rig.create(rig.results)
    names = [rig.client["bootstrap.servers"], rig.name, rig.events, rig.results]
    command = [
        python_peer("kafka", *PEERS),
        "-P",
        "-Wignore",
        script,
        kind,
        model,
        str(commit_seconds),
        *names,
    ]
    with subprocess.Popen(command, cwd=rig.home) as process:
        try:
            yield
        finally:
            process.kill()


class Traffic:
    """Events at a steady rate, timed from sending to their result's `read_committed` arrival."""

    def __init__(self, rig: Rig, rate: int) -> None:
        self.sent: dict[bytes, float] = {}
        self.received: dict[bytes, float] = {}
        self._rig, self._rate, self._stopping = rig, rate, False
        self._values = [value.rpartition(b',"id"')[0] for value in records(50_000)[1]]
        self._first = rig.bounds(rig.events)[1]  # So no id is that of earlier traffic.
        self._threads = [threading.Thread(target=self._send), threading.Thread(target=self._listen)]
        self._consumer = rig.consumer(**PROMPT, **{"fetch.wait.max.ms": 100})
        self._consumer.assign([TopicPartition(rig.results, 0, rig.bounds(rig.results)[1])])
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._stopping = True
        for thread in self._threads:
            thread.join()
        self._consumer.close()

    def latencies(self, seconds: float) -> list[float]:
        """Of the events sent in the next so many seconds."""
        first = len(self.sent)
        time.sleep(seconds)
        keys = list(self.sent)[first:]
        until(lambda: keys[-1] in self.received, 120)
        return [self.received[key] - self.sent[key] for key in keys]

    def _send(self) -> None:
        producer = Producer(self._rig.client | PROMPT | {"linger.ms": 0})
        began = time.perf_counter()
        for n in count():
            if self._stopping:
                break
            if began + n / self._rate > time.perf_counter():
                producer.poll(0)
                time.sleep(max(0.001, began + n / self._rate - time.perf_counter()))
            key = b"t%d" % (self._first + n)
            value = b'%s,"id":"%s"}' % (self._values[n % len(self._values)], key)
            self.sent[key] = time.perf_counter()
            producer.produce(self._rig.events, value, key)
        producer.flush(10)

    def _listen(self) -> None:
        while not self._stopping:
            if (message := self._consumer.poll(0.1)) is not None:
                self.received[message.key()] = time.perf_counter()


def rig_with(servers: str, args: argparse.Namespace, **settings: object) -> closing[Rig]:
    """Two underscores in a keyword stand for a dot."""
    dotted = {key.replace("__", "."): value for key, value in settings.items()}
    return closing(Rig(servers, args.scratch, dotted))
