"""What the benchmarks share: peers, timing, tables and synthetic streams.

A topic's `run(args)` gets `args.data` (a folder or None), `args.quick`, `args.only` and
`args.scratch`, an empty folder that is removed afterwards.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamclf-peers"
STREAMCLF = [sys.executable, "-m", "streamclf"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
MOA = "nz.ac.waikato.cms.moa:moa:2024.07.0"

# A child's peak memory starts at its parent's, so a small process has to start the command.
_WATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
with open(sys.argv[1], "w") as file:
    print(*figures, file=file)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    stdout: str
    stderr: str


def timed(*command: object, repeat: int = 1) -> Timing:
    """The fastest of `repeat` runs of a command, which must succeed."""
    return min((_once(list(map(str, command))) for _ in range(repeat)), key=lambda t: t.seconds)


def _once(command: list[str]) -> Timing:
    with tempfile.NamedTemporaryFile("r") as usage:
        watched = [sys.executable, "-S", "-c", _WATCH, usage.name, *command]
        done = subprocess.run(
            watched, capture_output=True, text=True, errors="replace", env=ENVIRONMENT
        )
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
        return Timing(*map(float, usage.read().split()), done.stdout, done.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, each row printed as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def per_second(rate: float) -> str:
    """Such as 2.41M, 385k or 820."""
    for unit, size in (("M", 1e6), ("k", 1e3)):
        if rate >= size * 0.9995:
            return f"{rate / size:.3g}{unit}"
    return f"{rate:.3g}"


def against(ratio: float, target: float) -> str:
    """A ratio beside the least that it should be."""
    return f"{ratio:.1f}x (target {target:g}x, {'met' if ratio >= target else 'SHORT'})"


def public_data(args: argparse.Namespace, name: str) -> Path:
    """A file under `--data`, such as "streams/electricity.csv.gz"."""
    if not (args.data and (args.data / name).exists()):
        raise SystemExit(f"this benchmark needs --data DIR, with {name} in DIR")
    return args.data / name


def python_peer(name: str, *requirements: str) -> Path:
    """The interpreter of a virtual environment of the peer's own, made on first use."""
    home = PEERS / name
    python, installed = home / "bin" / "python", home / "installed"
    if not installed.exists() or installed.read_text() != repr(requirements):
        print(f"installing {' '.join(requirements)} in {home}", file=sys.stderr)
        timed(sys.executable, "-m", "venv", home)
        timed(python, "-m", "pip", "install", "--quiet", *requirements)
        installed.write_text(repr(requirements))
    return python


def moa_classpath() -> Path:
    """MOA's jar, fetched by Maven on first use. It is under the GPL: run, never shipped."""
    jar = PEERS / f"{MOA.split(':', 1)[1].replace(':', '-')}.jar"
    if not jar.exists():
        print(f"fetching {MOA} into {PEERS}", file=sys.stderr)
        timed("mvn", "-q", "dependency:copy", f"-Dartifact={MOA}", f"-DoutputDirectory={PEERS}")
    return jar


def synthetic(rows: int, features: int, classes: int = 2, seed: int = 0) -> pl.DataFrame:
    """Overlapping Gaussian clusters, four to a class: columns x0, x1, ... and label."""
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(0).uniform(0, 1, (4 * classes, features))
    cluster = rng.integers(len(centres), size=rows)
    values = (centres[cluster] + rng.normal(0, 0.3, (rows, features))).round(4)
    table = pl.DataFrame(values, schema=[f"x{j}" for j in range(features)], orient="row")
    return table.with_columns(label="c" + pl.Series(cluster % classes).cast(pl.String))


def write_repeated(path: Path, header: str, lines: Sequence[str], rows: int) -> Path:
    """A file of `rows` lines, which go round `lines` as often as that takes."""
    rounds, rest = divmod(rows, len(lines))
    block = "".join(lines).encode() if rounds else b""
    with path.open("wb") as file:
        file.writelines([header.encode(), *[block] * rounds, "".join(lines[:rest]).encode()])
        file.flush()
        os.fsync(file.fileno())  # Or writing it back would take from the run that is timed.
    return path
