"""Run a schema registry on loopback until Ctrl-C: `python scripts/registry.py`.

It is Apicurio Registry, which speaks Confluent's API. It needs Java 17 and Maven, which fetches it
once (101 MB). It has no authentication, and keeps its schemas in memory.
"""

import argparse
import signal
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts import broker

VERSION = "2.3.1.Final"
API = "/apis/ccompat/v6"


class Registry(NamedTuple):
    url: str
    process: subprocess.Popen


def _jar() -> Path:
    home = broker.cache_directory() / f"apicurio-{VERSION}"
    if not home.exists():
        print(f"fetching Apicurio Registry {VERSION} with Maven", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            broker.maven(scratch, "dependency:copy", "-DoutputDirectory=.", artifact)
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                archive.extractall(Path(scratch, "unpacked"), filter="data")
            Path(scratch, "unpacked").replace(home)
    return next(home.glob("*-runner.jar"))


@contextmanager
def running(home: Path, port: int | None = None) -> Iterator[Registry]:
    """Run a registry, on a free port or on that one."""
    port, log = port or broker.free_ports(1)[0], home / "registry.log"
    options = {"http.host": broker.HOST, "http.port": port, "oidc.enabled": "false"}
    defines = [f"-Dquarkus.{key}={value}" for key, value in options.items()]
    command = ["java", *broker.SHORT_LIVED, *defines, "-jar", _jar()]
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            broker.await_port(process, port, log)
            yield Registry(f"http://{broker.HOST}:{port}{API}", process)
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8081)
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory() as home,
        suppress(KeyboardInterrupt),
        running(Path(home), args.port) as (url, process),
    ):
        print(f"The registry is ready at {url}; Ctrl-C stops it", flush=True)
        process.wait()


if __name__ == "__main__":
    main()
