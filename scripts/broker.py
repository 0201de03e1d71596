"""Run Apache Kafka on loopback until Ctrl-C: `python scripts/broker.py`.

It needs Java 17 and Maven, which fetches Kafka's own jars once (45 MB). It is for trying the
service and for tests: it has no authentication and, without `--dir`, keeps nothing.
"""

import argparse
import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

VERSION = "4.4.0"
HOST = "127.0.0.1"
INSTALL = "apt install default-jre-headless maven"
SHORT_LIVED = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
"""JVM options that spend little on compiling, for a broker whose speed is not being measured."""

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamclf</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


def classpath() -> str:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    listing = cache / "streamclf-peers" / f"kafka-{VERSION}.classpath"
    if not listing.exists() or not all(map(os.path.exists, listing.read_text().split(os.pathsep))):
        print(f"fetching Kafka {VERSION} with Maven", file=sys.stderr)
        listing.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=listing.parent) as project:
            Path(project, "pom.xml").write_text(_POM)
            _run(["mvn", "-q", "-B", "dependency:build-classpath", "-Dmdep.outputFile=cp"], project)
            Path(project, "cp").replace(listing)
    return listing.read_text()


def _run(command: list[str], directory: str | Path) -> None:
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-2000:]}")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Broker:
    """One process, both broker and controller. It can be killed and started again."""

    def __init__(self, home: Path, port: int, jvm: Sequence[str]) -> None:
        self.home, self.port = home, port
        self.address = f"{HOST}:{port}"
        self.process: subprocess.Popen[bytes] | None = None
        self._java = ["java", *jvm, "-cp", classpath()]

    def configure(self, properties: Mapping[str, object], cluster: str, scram: Sequence[str]):
        self.home.mkdir(parents=True, exist_ok=True)
        lines = (f"{key}={value}\n" for key, value in properties.items())
        (self.home / "server.properties").write_text("".join(lines))
        if not (self.home / "data" / "meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", f"-t={cluster}", "-c", "server.properties"]
            _run([*self._java, *tool, *(f"--add-scram={user}" for user in scram)], self.home)

    def launch(self) -> None:
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        command = [*self._java, quiet, "kafka.Kafka", "server.properties"]
        with (self.home / "broker.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.home, stdout=log, stderr=log)

    def wait_until_ready(self, seconds: float = 180) -> None:
        deadline = time.monotonic() + seconds
        while not _listening(self.port):
            if self.process.poll() is not None or time.monotonic() > deadline:
                log = (self.home / "broker.log").read_text(errors="replace")
                raise RuntimeError(f"the broker did not start:\n{log[-2000:]}")
            time.sleep(0.1)

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


def _properties(node: int, ports: Mapping[str, int], voters: Sequence[int]) -> dict[str, object]:
    listeners = [f"{name}://{HOST}:{port}" for name, port in ports.items()]
    copies, in_sync = min(len(voters), 3), len(voters[:3]) // 2 + 1
    return {
        "process.roles": "broker,controller",
        "node.id": node,
        "controller.quorum.voters": ",".join(f"{n}@{HOST}:{p}" for n, p in enumerate(voters)),
        "controller.listener.names": "CONTROLLER",
        "listeners": ",".join([*listeners, f"CONTROLLER://{HOST}:{voters[node]}"]),
        "advertised.listeners": ",".join(listeners),
        "log.dirs": "data",
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "default.replication.factor": copies,
        "min.insync.replicas": in_sync,
        "offsets.topic.replication.factor": copies,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": copies,
        "transaction.state.log.min.isr": in_sync,
        "transaction.state.log.num.partitions": 1,
    }


@contextmanager
def running(
    home: Path,
    count: int = 1,
    *,
    port: int | None = None,
    jvm: Sequence[str] = ("-Xmx1g",),
    listeners: Mapping[str, int] | None = None,
    properties: Mapping[str, object] | None = None,
    scram: Sequence[str] = (),
) -> Iterator[list[Broker]]:
    """Run a cluster of `count` brokers, on free ports or from `port` upwards."""
    spare = free_ports(2 * count)
    ports = range(port, port + count) if port else spare[count:]
    name = uuid.uuid5(uuid.NAMESPACE_URL, home.resolve().as_uri())
    cluster = base64.urlsafe_b64encode(name.bytes).decode().rstrip("=")
    brokers = [Broker(home / f"broker-{node}", ports[node], jvm) for node in range(count)]
    try:
        for node, broker in enumerate(brokers):
            if _listening(broker.port):
                raise RuntimeError(f"port {broker.port} is taken; choose another with --port")
            own = _properties(node, {"PLAINTEXT": broker.port, **(listeners or {})}, spare[:count])
            broker.configure(own | dict(properties or {}), cluster, scram)
            broker.launch()
        for broker in brokers:
            broker.wait_until_ready()
        yield brokers
    finally:
        for broker in brokers:
            broker.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092, help="of the first broker")
    parser.add_argument("--brokers", type=int, default=1, choices=(1, 3))
    parser.add_argument("--dir", type=Path, help="keep the topics here between runs")
    args = parser.parse_args()
    if not (shutil.which("java") and shutil.which("mvn")):
        sys.exit(f"broker: Java 17 and Maven are needed: {INSTALL}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        try:
            with running(args.dir or Path(scratch), args.brokers, port=args.port) as brokers:
                addresses = ",".join(broker.address for broker in brokers)
                print(f"Kafka {VERSION} is ready at {addresses}; Ctrl-C stops it", flush=True)
                for broker in brokers:
                    broker.process.wait()
        except RuntimeError as error:
            sys.exit(f"broker: {error}")


if __name__ == "__main__":
    main()
