"""KNN with a window of a million: the automatic search beside a full scan."""

import argparse
import time

import numpy as np

from scripts.benchmarks.common import against, per_second, print_table
from scripts.benchmarks.steps import steps_of
from streamclf.config import Config
from streamclf.models.base import LEARN, Steps
from streamclf.models.knn import Knn

FEATURES = 8
TARGET = 20
# Name, clusters, their standard deviation within the unit cube, metric.
STREAMS = [
    ("100 tight clusters", 100, 0.03, "euclidean"),
    ("10 tight clusters", 10, 0.05, "euclidean"),
    ("8 overlapping clusters", 8, 0.3, "euclidean"),
    ("100 tight clusters", 100, 0.03, "manhattan"),
]


def run(args: argparse.Namespace) -> None:
    window = 100_000 if args.quick else 1_000_000
    print(f"Test, then train, on a full window of {window:,}; clusters arrive in random order.\n")
    print_table(
        ["Stream", "Metric", "Scan, events/s", "Automatic", "Same neighbours", "Ratio"],
        (_compare(window, *stream) for stream in STREAMS),
    )


def _compare(window: int, name: str, clusters: int, deviation: float, metric: str) -> list[str]:
    # Long enough for the largest tree to be rebuilt, so that its cost is counted.
    events, scanned = window * 3 // 10, 1000
    rng = np.random.default_rng(0)
    cluster = rng.integers(clusters, size=window + events)
    table = rng.random((clusters, FEATURES))[cluster]
    table += rng.normal(0, deviation, table.shape)
    steps = steps_of(table, cluster % 2)
    steps.head["action"][:window] = LEARN
    fast, found = _time("auto", metric, steps, window, events)
    steps.head["action"][:-scanned] = LEARN
    slow, expected = _time("scan", metric, steps, window, scanned)
    same = np.array_equal(found[-scanned:], expected)
    ratio = against(fast / slow, TARGET) if window >= 1_000_000 else f"{fast / slow:.1f}x"
    return [name, metric, per_second(slow), per_second(fast), "yes" if same else "NO", ratio]


def _time(
    search: str, metric: str, steps: Steps, window: int, events: int
) -> tuple[float, np.ndarray]:
    """Give the events a second over the last steps, and their neighbours."""
    model = Knn(Config(model="knn", knn={"window": window, "metric": metric, "search": search}))
    model.resize(FEATURES, 2)
    model.neighbours(steps._replace(head=steps.head[:-events]))
    start = time.thread_time()
    found = model.neighbours(steps._replace(head=steps.head[-events:]))
    return events / (time.thread_time() - start), found
