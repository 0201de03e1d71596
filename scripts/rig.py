"""A service under test: its topics, its worker processes, and a client that is not its own.

The tests, the fault script and the benchmarks share it.
"""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from confluent_kafka import (
    Consumer,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic

ROOT = Path(__file__).resolve().parents[1]


def until(condition: Callable[[], Any], seconds: float = 60, pause: float = 0.05) -> Any:
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"not so after {seconds} s")
        time.sleep(pause)
    return value


class Process:
    """A `streamclf` command, with its output in a file."""

    def __init__(self, arguments: Iterable[object], log: Path, **environment: str) -> None:
        self.log = log
        command = [sys.executable, "-m", "streamclf", *map(str, arguments)]
        environment = (
            os.environ | {"PYTHONPATH": str(ROOT), "PYTHONFAULTHANDLER": "1"} | environment
        )
        with log.open("wb") as file:
            self.popen = subprocess.Popen(command, stdout=file, stderr=file, env=environment)

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def logged(self, message: str) -> list[dict[str, Any]]:
        """Give the lines of its log whose message starts so."""
        whole = self.output().split("\n")[:-1]
        lines = (json.loads(line) for line in whole if line.startswith("{"))
        return [line for line in lines if line["message"].startswith(message)]

    def await_log(self, message: str, count: int = 1, seconds: float = 180) -> dict[str, Any]:
        until(lambda: len(self.logged(message)) >= count or self.popen.poll() is not None, seconds)
        if len(lines := self.logged(message)) < count:
            raise RuntimeError(f"it ended without logging {message!r}:\n{self.output()}")
        return lines[count - 1]

    def finish(self, seconds: float = 180) -> None:
        if self.popen.wait(seconds):
            raise RuntimeError(f"it failed:\n{self.output()}")

    def stop(self) -> None:
        self.popen.terminate()
        self.finish()

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def freeze(self) -> None:
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.popen.send_signal(signal.SIGCONT)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.popen.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Rig:
    """It has a name and topics of its own, so that many rigs can share one broker."""

    def __init__(self, servers: str, home: Path, settings: Mapping[str, object] = {}) -> None:
        self.name = name = f"s{uuid.uuid4().hex[:8]}"
        self.events, self.labels, self.results = (f"{name}-{t}" for t in ("in", "labels", "out"))
        self.settings = {
            "name": name,
            "http.port": 0,
            "kafka.bootstrap_servers": servers,
            "kafka.events_topic": self.events,
            "kafka.results_topic": self.results,
            **settings,
        }
        self.home = home
        self._processes: list[Process] = []
        self._watcher: Consumer | None = None
        self.reconnect(servers)

    def reconnect(self, servers: str) -> None:
        """Point the rig's own clients at these servers. The service keeps its settings."""
        self.client = {"bootstrap.servers": servers, "log_level": 0}
        self.admin = AdminClient(self.client)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        if self._watcher is not None:
            self._watcher.close()
        del self.admin

    def start(self, *arguments: object, settings: Mapping[str, object] = {}, **env: str) -> Process:
        pairs = [f"--set={key}={value}" for key, value in {**self.settings, **settings}.items()]
        log = self.home / f"{self.name}-{len(self._processes)}-{arguments[0]}.log"
        self._processes.append(Process([*arguments, *pairs], log, **env))
        return self._processes[-1]

    def exists(self, topic: str) -> bool:
        return topic in self.admin.list_topics(timeout=30).topics

    def create(self, topic: str, partitions: int = 1, settings: Mapping[str, str] = {}) -> None:
        new = NewTopic(topic, partitions, config=dict(settings))
        self.admin.create_topics([new])[topic].result()
        until(lambda: self.exists(topic))

    def delete(self, topic: str) -> None:
        self.admin.delete_topics([topic])[topic].result()
        until(lambda: not self.exists(topic))

    def partitions(self, topic: str) -> list[TopicPartition]:
        found = self.admin.list_topics(timeout=30).topics[topic].partitions
        return [TopicPartition(topic, index, -2) for index in sorted(found)]

    def produce(self, topic: str, values: Iterable[Any], **options: Any) -> None:
        """Produce values; dicts go as JSON, keyed by id. `options` are for `Producer.produce`."""
        producer = Producer(self.client | {"enable.idempotence": True})
        for value in values:
            if isinstance(value, dict):
                producer.produce(topic, json.dumps(value), value.get("id"), **options)
            else:
                producer.produce(topic, value, **options)
        if producer.flush(60):
            raise TimeoutError(f"cannot produce to {topic}")

    def consumer(self, **options: Any) -> Consumer:
        """Give a consumer that reads committed records only, and commits nothing."""
        own = {"group.id": "rig", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        return Consumer(self.client | own | {"auto.offset.reset": "earliest"} | options)

    def messages(self, topic: str) -> Iterator[Message]:
        """Give what is committed in a topic now."""
        with closing(self.consumer(**{"enable.partition.eof": True})) as consumer:
            consumer.assign(partitions := self.partitions(topic))
            unfinished = {partition.partition for partition in partitions}
            while unfinished:
                for message in consumer.consume(10_000, 0.02):
                    if message.error():
                        unfinished.discard(message.partition())
                    else:
                        yield message

    def read(self, topic: str, kind: str | None = None) -> list[dict[str, Any]]:
        records = (json.loads(message.value()) for message in self.messages(topic))
        return [record for record in records if kind in (None, record["type"])]

    def bounds(self, topic: str, partition: int = 0) -> tuple[int, int]:
        with closing(self.consumer()) as consumer:
            return consumer.get_watermark_offsets(TopicPartition(topic, partition), 30)

    def committed(self) -> int:
        """Give the sum of the service's committed offsets."""
        if self._watcher is None:
            group = {"group.id": self.name, "isolation.level": "read_uncommitted"}
            topics = filter(self.exists, (self.events, self.labels))
            self._watched = [partition for topic in topics for partition in self.partitions(topic)]
            self._watcher = self.consumer(**group)
        return sum(max(found.offset, 0) for found in self._watcher.committed(self._watched, 10))
