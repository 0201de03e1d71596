"""POST /predict over 32 connections, beside the same server around River's KNN. Needs wrk.

With `--only learning`, the latency of single predictions while labelled events come too, so that
the trees are being refitted.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from scripts.benchmarks import common
from streamclf.web.client import Client

TARGETS = {1: 3, 100: 15}  # By events a request.
# wrk sends the lines of a file in turn, so that no server answers one query over and over.
SCRIPT = """
local requests, sent = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
function done(summary, latency)
  local errors = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
        errors.status + errors.connect + errors.read + errors.write + errors.timeout)
end
"""


def run(args: argparse.Namespace) -> None:
    if args.only == "learning":
        settings = ["--set", "http.port=0", "--set", f"state.dir={args.scratch / 'state'}"]
        with _server([*common.STREAMCLF, "serve", *settings]) as url:
            figures = while_learning(url, seconds=2 if args.quick else 20)
        return common.print_table(["Median, ms", "p99", "Slowest"], [figures])
    if not shutil.which("wrk"):
        raise SystemExit("this benchmark needs wrk: apt-get install wrk")
    table, model = args.scratch / "train.csv", args.scratch / "model"
    common.synthetic(20_000, 8).write_csv(table)
    common.timed(*common.STREAMCLF, "replay", table, "--save", model)
    settings = ["--set", "http.port=0", "--set", f"state.dir={args.scratch / 'state'}"]
    ours = _measure([*common.STREAMCLF, "serve", "--load", model, *settings], args)
    theirs = _measure([sys.executable, "-m", "scripts.benchmarks.http_river", table], args)
    header = ["Events a request", "`auto`, events/s", "p99", "River KNN, events/s", "p99", "Ratio"]
    common.print_table(header, (_row(size, ours[size], theirs[size]) for size in TARGETS))


def while_learning(url: str, seconds: int, features: int = 8) -> list[str]:
    """Ask 200 times a second, while a new model gets 2,000 labelled events a second."""
    events = common.synthetic(2000 * seconds, features).to_dicts()
    batches = [json.dumps(events[at : at + 40]) for at in range(0, len(events), 40)]
    queries = [json.dumps(event | {"label": None}) for event in events[: 200 * seconds]]

    def paced(path: str, bodies: list[str]) -> list[float]:
        """A request that has to wait for the one before counts that time too."""
        waits, start, ended = [], time.perf_counter(), 0.0
        with Client(url) as client:
            for number, body in enumerate(bodies):
                due = start + seconds * number / len(bodies)
                time.sleep(max(due - time.perf_counter(), 0))
                began = due if ended > due else time.perf_counter()
                client.request(path, body.encode())
                waits.append((ended := time.perf_counter()) - began)
        return waits

    with ThreadPoolExecutor(2) as pool:
        _, waits = pool.map(paced, ["/events", "/predict"], [batches, queries])
    return [f"{1000 * wait:.1f}" for wait in np.percentile(waits, [50, 99, 100])]


def _row(size: int, ours: tuple[float, float], theirs: tuple[float, float]) -> list:
    cells = [size]
    for rate, slowest_ms in (ours, theirs):
        cells += [common.per_second(rate), f"{slowest_ms:.1f} ms"]
    return [*cells, common.against(ours[0] / theirs[0], TARGETS[size])]


def _measure(command: list, args: argparse.Namespace) -> dict[int, tuple[float, float]]:
    with _server(command) as url:
        return {size: _load(url, size, args) for size in TARGETS}


@contextmanager
def _server(command: list) -> Iterator[str]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=common.ENVIRONMENT) as process:
        try:
            url = json.loads(process.stderr.readline())["url"]
            with Client(url) as client:
                client.request("/readyz")
            yield url
        finally:
            process.terminate()


def _load(url: str, size: int, args: argparse.Namespace) -> tuple[float, float]:
    """Events a second, and the 99th percentile of latency in milliseconds."""
    events = common.synthetic(5000, 8, seed=1).drop("label").to_dicts()
    bodies = events if size == 1 else [events[i : i + size] for i in range(0, len(events), size)]
    lines: Path = args.scratch / "bodies.jsonl"
    lines.write_text("\n".join(map(json.dumps, bodies)))
    (script := args.scratch / "load.lua").write_text(SCRIPT)
    time.sleep(1)  # For the server to finish what the last load left.
    options = ["-t1", "-c32", f"-d{3 if args.quick else 15}s", "--timeout", "30s", "-s", script]
    report = common.timed("wrk", *options, f"{url}/predict", "--", lines).stdout
    requests, slowest_ms, errors = map(float, report.splitlines()[-1].split())
    if errors:
        raise SystemExit(f"some requests failed:\n{report}")
    return requests * size, slowest_ms
