"""Run Apache Kafka on loopback until Ctrl-C: `python scripts/broker.py`.

It needs Java 17 and Maven, which fetches Kafka's own jars once (45 MB). It is for trying the
service and for tests: it has no authentication and, without `--dir`, keeps nothing. A `--version`
below 3 runs with ZooKeeper.
"""

import argparse
import base64
import os
import shutil
import signal
import socket
import struct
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

_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamclf</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>{artifact}</artifactId>
      <version>{version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


_BATCH_START = struct.Struct(">qi")
"""A record batch begins with its first offset, and the length of the rest."""


def cache_directory() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamclf-peers"
    cache.mkdir(parents=True, exist_ok=True)
    return cache


def maven(directory: str | Path, *arguments: str) -> None:
    _run(["mvn", "-q", "-B", *arguments], directory)


def classpath(version: str = VERSION, artifact: str = "kafka_2.13") -> str:
    """Give the jars of the broker, or of another of Kafka's artifacts, with all that it needs."""
    listing = cache_directory() / f"{artifact.partition('_')[0]}-{version}.classpath"
    if not listing.exists() or not all(map(os.path.exists, listing.read_text().split(os.pathsep))):
        print(f"fetching {artifact} {version} with Maven", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=listing.parent) as project:
            Path(project, "pom.xml").write_text(_POM.format(artifact=artifact, version=version))
            maven(project, "dependency:build-classpath", "-Dmdep.outputFile=cp")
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


def await_port(process: subprocess.Popen, port: int, log: Path, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not _listening(port):
        if process.poll() is not None or time.monotonic() > deadline:
            last = log.read_text(errors="replace")[-2000:]
            raise RuntimeError(f"the {log.stem} did not start:\n{last}")
        time.sleep(0.1)


class Broker:
    """One process, both broker and controller. It can be killed and started again."""

    main = "kafka.Kafka"

    def __init__(self, home: Path, port: int, jvm: Sequence[str], version: str = VERSION) -> None:
        self.home, self.port = home, port
        self.process: subprocess.Popen[bytes] | None = None
        self.rest_seconds = 0
        """How long to wait before starting again."""
        self._java = ["java", *jvm, "-cp", classpath(version)]

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def configure(self, properties: Mapping[str, object]) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        lines = (f"{key}={value}\n" for key, value in properties.items())
        (self.home / "server.properties").write_text("".join(lines))

    def format(self, cluster: str, scram: Sequence[str]) -> None:
        if not (self.home / "data" / "meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", f"-t={cluster}", "-c", "server.properties"]
            _run([*self._java, *tool, *(f"--add-scram={user}" for user in scram)], self.home)

    def launch(self) -> None:
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        command = [*self._java, quiet, self.main, "server.properties"]
        with (self.home / "broker.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.home, stdout=log, stderr=log)

    def wait_until_ready(self, seconds: float = 180) -> None:
        await_port(self.process, self.port, self.home / "broker.log", seconds)

    def start(self) -> None:
        time.sleep(self.rest_seconds)
        self.launch()
        self.wait_until_ready()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def move(self, port: int) -> None:
        """Make a stopped broker come back on another port."""
        path = self.home / "server.properties"
        path.write_text(path.read_text().replace(self.address, f"{HOST}:{port}"))
        self.port = port

    def truncate(self, topic: str, partition: int, offset: int) -> int:
        """Cut a stopped broker's log, as a power cut would, and give the offset at which it ends.

        The batch that holds `offset` is the first to go. It must be in the last segment.
        """
        segment = max((self.home / "data" / f"{topic}-{partition}").glob("*.log"))
        data, at, cut = segment.read_bytes(), 0, None
        while at + _BATCH_START.size <= len(data):
            first, length = _BATCH_START.unpack_from(data, at)
            if first <= offset:
                cut = at, first
            at += _BATCH_START.size + length
        os.truncate(segment, cut[0])
        return cut[1]


class ZooKeeper(Broker):
    """Before Kafka 3, only a cluster that keeps its metadata in ZooKeeper has transactions."""

    main = "org.apache.zookeeper.server.ZooKeeperServerMain"


@contextmanager
def _zookeeper(home: Path, port: int, version: str) -> Iterator[dict[str, object]]:
    """Run ZooKeeper, and give the properties by which a broker finds it."""
    server = ZooKeeper(home, port, SHORT_LIVED, version)
    own = {"dataDir": "data", "clientPortAddress": HOST, "clientPort": port, "tickTime": 500}
    server.configure(own | {"admin.enableServer": "false"})
    try:
        server.start()
        yield {"zookeeper.connect": server.address, "zookeeper.session.timeout.ms": 3000}
    finally:
        server.kill()


def _quorum(node: int, listeners: str, voters: Sequence[int]) -> dict[str, object]:
    """Give the properties that make a broker one of the controllers too."""
    return {
        "process.roles": "broker,controller",
        "node.id": node,
        "controller.quorum.voters": ",".join(f"{n}@{HOST}:{p}" for n, p in enumerate(voters)),
        "controller.listener.names": "CONTROLLER",
        "listeners": f"{listeners},CONTROLLER://{HOST}:{voters[node]}",
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
    }


def _properties(node: int, count: int, listeners: str) -> dict[str, object]:
    copies = min(count, 3)
    in_sync = copies // 2 + 1
    return {
        "broker.id": node,
        "listeners": listeners,
        "advertised.listeners": listeners,
        "log.dirs": "data",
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
    version: str = VERSION,
) -> Iterator[list[Broker]]:
    """Run a cluster of `count` brokers, on free ports or from `port` upwards."""
    spare = free_ports(2 * count)
    ports = range(port, port + count) if port else spare[count:]
    name = uuid.uuid5(uuid.NAMESPACE_URL, home.resolve().as_uri())
    cluster = base64.urlsafe_b64encode(name.bytes).decode().rstrip("=")
    brokers = [Broker(home / f"broker-{node}", ports[node], jvm, version) for node in range(count)]
    with ExitStack() as stack:
        zookeeper = None
        if int(version.partition(".")[0]) < 3:
            zookeeper = stack.enter_context(_zookeeper(home / "zookeeper", spare[0], version))
        for node, broker in enumerate(brokers):
            if _listening(broker.port):
                raise RuntimeError(f"port {broker.port} is taken; choose another with --port")
            named = {"PLAINTEXT": broker.port, **(listeners or {})}
            urls = ",".join(f"{name}://{HOST}:{number}" for name, number in named.items())
            metadata = zookeeper or _quorum(node, urls, spare[:count])
            broker.configure(_properties(node, count, urls) | metadata | dict(properties or {}))
            if zookeeper:  # A killed broker cannot come back until its session has expired.
                broker.rest_seconds = 4
            else:
                broker.format(cluster, scram)
            stack.callback(broker.kill)
            broker.launch()
        for broker in brokers:
            broker.wait_until_ready()
        yield brokers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092, help="of the first broker")
    parser.add_argument("--brokers", type=int, default=1, choices=(1, 3))
    parser.add_argument("--dir", type=Path, help="keep the topics here between runs")
    parser.add_argument("--version", default=VERSION, help="of Kafka")
    args = parser.parse_args()
    if not (shutil.which("java") and shutil.which("mvn")):
        sys.exit(f"broker: Java 17 and Maven are needed: {INSTALL}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        try:
            home = args.dir or Path(scratch)
            with running(home, args.brokers, port=args.port, version=args.version) as brokers:
                addresses = ",".join(broker.address for broker in brokers)
                print(f"Kafka {args.version} is ready at {addresses}; Ctrl-C stops it", flush=True)
                for broker in brokers:
                    broker.process.wait()
        except RuntimeError as error:
            sys.exit(f"broker: {error}")


if __name__ == "__main__":
    main()
