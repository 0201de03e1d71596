"""Prequential accuracy and calibration of the default model on the public streams.

The peers' figures are recorded ones, from MOA 24.07, because its forests are slow.
"""

import argparse
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from scripts.benchmarks.common import STREAMCLF, print_table, public_data, timed

RECORDED_PEERS = ("NB", "kNN", "SAM-kNN", "ARF", "SRP")
RECORDED = {
    "electricity": (73.30, 83.71, 82.85, 89.86, 89.34),
    "weather": (69.22, 76.22, 78.30, 79.53, 79.24),
    "outdoor": (57.50, 80.30, 88.28, 62.42, 69.05),
    "keystroke": (68.94, 90.12, 91.19, 91.94, 95.12),
    "covertype": (69.02, 89.12, 91.46, 91.05, 92.05),
    "adult": (83.54, 80.84, 78.40, 84.54, 85.30),
    "sea": (84.47, 86.55, 87.79, 88.74, 85.04),
    "moving_squares": (32.54, 40.01, 97.35, 69.19, 87.00),
    "interchanging_rbf": (48.33, 92.91, 94.76, 97.39, 97.41),
    "transient_chessboard": (16.59, 83.41, 93.46, 79.86, 91.34),
}
LEAST_MARGIN, MEAN_MARGIN = -0.1, 2.0


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """The gap between confidence and accuracy, averaged over equal bins of confidence."""
    place = np.minimum(confidence * bins, bins - 1).astype(int)
    return np.abs(np.bincount(place, confidence - right)).sum() / len(right)


def _replay(path: Path, *options: object) -> dict:
    return json.loads(timed(*STREAMCLF, "replay", "--json", path, *options).stdout)


def measure(path: Path, folder: Path) -> tuple[float, list[str]]:
    """Our accuracy; and as cells, that with late labels, the log loss and the calibration error."""
    out = folder / "predictions.jsonl"
    metrics = _replay(path, "--out", out)
    records = [r for r in map(json.loads, out.read_text().splitlines()) if "proba" in r]
    labels = pl.read_csv(path, infer_schema=False)["label"]
    answered = [(r, label) for r, label in zip(records, labels, strict=True) if r["prediction"]]
    confidence = np.array([record["proba"][record["prediction"]] for record, _ in answered])
    right = np.array([record["prediction"] == label for record, label in answered])
    late = _replay(path, "--delay", 100)["accuracy"]
    error = calibration_error(confidence, right)
    return 100 * metrics["accuracy"], [
        f"{100 * late:.2f}",
        f"{metrics['log_loss']:.3f}",
        f"{100 * error:.2f}",
    ]


def print_results(peers: Iterable[str], results: Iterator[tuple]) -> list[float]:
    """Returns our margins over the best peer."""
    margins = []

    def rows() -> Iterator[list[str]]:
        for name, theirs, ours, more in results:
            margins.append(ours - max(theirs))
            yield [
                name,
                *(f"{score:.2f}" for score in (*theirs, ours)),
                f"{margins[-1]:+.2f}",
                *more,
            ]

    ours = ["`auto`", "Over the best", "Labels 100 late", "Log loss", "Calibration error"]
    print_table(["Stream", *peers, *ours], rows())
    return margins


def _public(args: argparse.Namespace) -> Iterator[tuple]:
    for name in ["keystroke"] if args.quick else RECORDED:
        path = public_data(args, f"streams/{name}.csv.gz")
        yield name, RECORDED[name], *measure(path, args.scratch)


def run(args: argparse.Namespace) -> None:
    print("Accuracy and calibration error in %.\n")
    margins = print_results(RECORDED_PEERS, _public(args))
    for what, margin, target in (
        ("Least", min(margins), LEAST_MARGIN),
        ("Mean", np.mean(margins), MEAN_MARGIN),
    ):
        verdict = "met" if margin >= target else "SHORT"
        print(f"{what} margin: {margin:+.2f} (target {target:+g}, {verdict})\n")
