"""Run a service on clusters that are set up, or fail, unlike the tests' shared broker.

python scripts/clusters.py                      # every check, each on a broker of its own
python scripts/clusters.py --version 2.8.2 moved strict
"""

import argparse
import json
import re
import socket
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
from confluent_kafka import Producer

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts import broker as kafka
from scripts.rig import Process, Rig, until

PATIENCE_SECONDS = 180
SETTINGS = {"model": "nb", "kafka.session_timeout_ms": 3000, "kafka.startup_wait": "2m"}


@contextmanager
def cluster(
    home: Path, version: str, properties: Mapping[str, object] = {}
) -> Iterator[tuple[kafka.Broker, Rig]]:
    with (
        kafka.running(home, jvm=kafka.SHORT_LIVED, properties=properties, version=version) as (
            one,
        ),
        closing(Rig(one.address, home, SETTINGS)) as rig,
    ):
        yield one, rig


def events(start: int, stop: int) -> list[dict]:
    return [{"id": f"e{n}", "x": n % 2 + n % 7 / 9, "label": n % 2} for n in range(start, stop)]


def await_each_once(rig: Rig, worker: Process, count: int) -> list[dict]:
    """Wait for the predictions of that many events, and check that each came once."""

    def enough() -> list[dict] | None:
        assert worker.popen.poll() is None, worker.output()
        found = rig.read(rig.results, "prediction") if rig.exists(rig.results) else []
        return found if len(found) >= count else None

    found = until(enough, PATIENCE_SECONDS, 0.5)
    assert Counter(p["id"] for p in found) == Counter(f"e{n}" for n in range(count))
    return found


def serve(rig: Rig, count: int) -> Process:
    """Start a new service, and see that many events through it."""
    rig.create(rig.events)
    rig.produce(rig.events, events(0, count))
    await_each_once(rig, worker := rig.start("serve"), count)
    return worker


def status(worker: Process) -> str:
    url = worker.await_log("listening")["url"]
    return httpx.get(f"{url}/healthz", trust_env=False, timeout=60).json()["status"]


def truncation(home: Path, version: str) -> None:
    """The input loses its end and grows again, under a running worker and then a stopped one."""
    with cluster(home, version) as (broker, rig):
        worker, count = serve(rig, 100), 100
        for running in (True, False):
            cut = rig.bounds(rig.events)[1]
            rig.produce(rig.events, events(count, count + 50))
            await_each_once(rig, worker, count + 50)
            worker.freeze() if running else worker.stop()
            broker.kill()
            broker.truncate(rig.events, 0, cut)
            broker.start()
            rig.produce(rig.events, events(count + 50, count := count + 200))
            if running:
                worker.thaw()
            else:
                worker = rig.start("serve")
            assert worker.popen.wait(PATIENCE_SECONDS) == 1
            assert f"offsets {cut} to {cut + 49} were read, then lost" in worker.output()
            worker = rig.start("serve", settings={"kafka.accept_offsets": True})
            await_each_once(rig, worker, count)
            worker.stop()
            (worker := rig.start("serve")).await_log("shard active")


def moved(home: Path, version: str) -> None:
    """The broker goes away, which stalls the worker, and comes back behind the same bootstrap."""
    with cluster(home, version) as (broker, rig), _load_balancer(broker) as address:
        rig.settings["kafka.bootstrap_servers"] = address
        worker = serve(rig, 100)
        broker.kill()
        until(lambda: status(worker) == "stalled", PATIENCE_SECONDS, 0.5)
        broker.move(kafka.free_ports(1)[0])
        broker.start()
        rig.reconnect(broker.address)
        rig.produce(rig.events, events(100, 200))
        await_each_once(rig, worker, 200)
        until(lambda: status(worker) == "active")


@contextmanager
def _load_balancer(broker: kafka.Broker) -> Iterator[str]:
    """Give a fixed address that leads to the broker, wherever that is."""

    def pipe(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def forward(near: socket.socket) -> None:
        with suppress(OSError), near, socket.create_connection((kafka.HOST, broker.port)) as far:
            threading.Thread(target=pipe, args=(far, near), daemon=True).start()
            pipe(near, far)

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=forward, args=server.accept()[:1], daemon=True).start()

    with socket.create_server((kafka.HOST, 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield f"{kafka.HOST}:{server.getsockname()[1]}"


def _backlog_on_two_shards(home: Path, version: str, properties: Mapping[str, object]) -> None:
    """Shard 1 has no labels, so it can predict only once it has learned from shard 0."""
    labelled, count = 1000, 300_000
    with cluster(home, version, properties) as (_, rig):
        rig.settings["kafka.shards"] = 2
        anytime = {
            key.removeprefix("log."): str(2**62)
            for key in properties
            if re.search("timestamp.*ms", key)
        }
        kept = {"message.timestamp.type": "CreateTime", "retention.ms": "-1"}
        rig.create(rig.events, 2, kept | anytime)
        producer = Producer(rig.client | {"queue.buffering.max.messages": 0})
        for n, event in enumerate(events(0, count)):
            value = json.dumps(event if n < labelled else event | {"label": None})
            producer.produce(rig.events, value, partition=n >= labelled, timestamp=1 + n)
        producer.flush()
        (worker := rig.start("serve")).await_log("shard active", count=2)
        until(lambda: rig.committed() >= count or worker.popen.poll(), PATIENCE_SECONDS, 0.5)
        found = await_each_once(rig, worker, count)
        # What it predicts before shard 0 has committed anything is bound to be null.
        assert (nulls := sum(p["prediction"] is None for p in found)) < count // 2, nulls


def log_append_time(home: Path, version: str) -> None:
    """The broker stamps every record, and shards still learn from each other on a backlog."""
    _backlog_on_two_shards(home, version, {"log.message.timestamp.type": "LogAppendTime"})


def strict(home: Path, version: str) -> None:
    """The broker refuses old timestamps and long transactions, and recompresses up to a limit."""
    bound = "before" if tuple(map(int, version.split("."))) >= (3, 6) else "difference"
    properties = {
        f"log.message.timestamp.{bound}.max.ms": 3_600_000,
        "transaction.max.timeout.ms": 30_000,
        "compression.type": "gzip",
        "message.max.bytes": 1_000_012,
        "unclean.leader.election.enable": "true",
        "auto.create.topics.enable": "false",
    }
    _backlog_on_two_shards(home, version, properties)


def restarts(home: Path, version: str) -> None:
    """The broker starts several times under a worker, and at first knows of no topic."""
    with cluster(home, version) as (broker, rig):
        worker = serve(rig, 100)
        for count in (200, 300, 400):
            broker.kill()
            broker.start()
            rig.produce(rig.events, events(count - 100, count))
            await_each_once(rig, worker, count)


CHECKS: dict[str, Callable[[Path, str], None]] = {
    check.__name__: check for check in (truncation, moved, log_append_time, strict, restarts)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--version", default=kafka.VERSION, help="of Kafka")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave logs and topics here")
    args = parser.parse_args()
    if unknown := set(args.checks) - CHECKS.keys():
        parser.error(f"there is no check named {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.checks or CHECKS:
            CHECKS[name]((args.keep or Path(scratch)) / name, args.version)
            print(f"{name}: as expected on Kafka {args.version}", flush=True)


if __name__ == "__main__":
    main()
