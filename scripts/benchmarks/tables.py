"""Test-then-train on tables of numbers, from file to final metrics, beside River, MOA and VW.

Our time is the whole command's, start-up included. Each peer reads its own format, and its
start-up and the filling of its window are left out.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from scripts.benchmarks.common import (
    STREAMCLF,
    against,
    moa_classpath,
    per_second,
    print_table,
    python_peer,
    synthetic,
    timed,
    write_repeated,
)


class Case(NamedTuple):
    model: str
    features: int
    rows: dict[str, int]
    """How many rows each contestant is timed on."""
    targets: dict[str, float]


CASES = [
    Case("nb", 8, {"us": 12_000_000, "MOA": 2_000_000, "VW": 3_000_000, "River": 20_000},
         {"MOA": 4, "VW": 2}),
    Case("nb", 54, {"us": 8_000_000, "MOA": 300_000, "VW": 600_000, "River": 8000}, {"MOA": 12}),
    Case("knn", 8, {"us": 4_000_000, "MOA": 40_000, "River": 10_000}, {"MOA": 50, "River": 50}),
    Case("knn", 54, {"us": 3_000_000, "MOA": 5000, "River": 2000}, {"MOA": 150, "River": 150}),
    Case("auto", 8, {"us": 1_000_000, "MOA": 25_000}, {"MOA": 20}),
    Case("auto", 54, {"us": 400_000, "MOA": 4000}, {"MOA": 50}),
]  # fmt: skip
MOA_LEARNERS = {
    "nb": "bayes.NaiveBayes",
    "knn": "(lazy.kNN -k 5 -w 1000)",
    "auto": "(lazy.SAMkNN -k 5 -w 5000)",
}
WARM_UP = {"nb": 1000, "knn": 1000, "auto": 5000}
PYTHON_TARGET = 5
FILE_ROWS = 1_000_000


@cache
def _lines(features: int) -> list[str]:
    return synthetic(200_000, features).write_csv(include_header=False).splitlines(keepends=True)


def _csv(folder: Path, features: int, rows: int) -> Path:
    header = "".join(f"x{j}," for j in range(features)) + "label\n"
    return write_repeated(folder / "stream.csv", header, _lines(features), rows)


def _us(folder: Path, case: Case, rows: int) -> tuple[float, float]:
    """Events a second, and accuracy."""
    command = [*STREAMCLF, "replay", "--json", "--model", case.model]
    timed(*command, _csv(folder, case.features, 20_000))  # Compiles, if need be.
    # A file of gigabytes would fall out of the page cache, as the peers' smaller ones do not.
    files = -(-rows // FILE_ROWS)
    timing = timed(*command, *[_csv(folder, case.features, rows // files)] * files)
    return rows / timing.seconds, json.loads(timing.stdout)["accuracy"]


def _moa(folder: Path, case: Case, rows: int) -> float:
    attributes = "".join(f"@attribute x{j} numeric\n" for j in range(case.features))
    header = f"@relation stream\n{attributes}@attribute label {{c0,c1}}\n@data\n"

    def seconds(count: int) -> float:
        path = write_repeated(folder / "stream.arff", header, _lines(case.features), count)
        task = f"EvaluateInterleavedTestThenTrain -l {MOA_LEARNERS[case.model]} -f 1000000000"
        stream = f"-s (ArffFileStream -f {path})"
        output = timed("java", "-cp", moa_classpath(), "moa.DoTask", f"{task} {stream}").stdout
        # MOA's own clock: it only polls for the end of a task, so its wall time is coarse.
        return float(output.strip().splitlines()[-1].split(",")[1])

    warm_up = min(WARM_UP[case.model], rows)
    return rows / max(seconds(warm_up + rows) - seconds(warm_up), 1e-3)


def _vw(folder: Path, case: Case, rows: int) -> float:
    lines = []
    for line in _lines(case.features)[:50_000]:
        *values, label = line.split(",")
        features = " ".join(f"{j}:{value}" for j, value in enumerate(values))
        lines.append(f"{1 if label.strip() == 'c1' else -1} | {features}\n")
    vw = [python_peer("vw", "vowpalwabbit"), "-m", "vowpalwabbit", "--quiet", "--binary"]

    def seconds(count: int) -> float:
        path = write_repeated(folder / "stream.vw", "", lines, count)
        return timed(*vw, "--loss_function", "logistic", "-d", path).seconds

    return rows / max(seconds(rows) - seconds(1), 1e-3)


def _in_python(folder: Path, case: Case, rows: int, library: str, *options: str) -> float:
    path = _csv(folder, case.features, WARM_UP["knn"] + rows)
    command = [sys.executable, "-m", "scripts.benchmarks.one_by_one", library, case.model, path]
    return float(timed(*command, *options).stdout)


def _river(folder: Path, case: Case, rows: int) -> float:
    return _in_python(folder, case, rows, "river", "--parse")


PEERS = {"River": _river, "MOA": _moa, "VW": _vw}


def _from_files(cases: list[Case], folder: Path) -> Iterator[list[object]]:
    for case in cases:
        rate, accuracy = _us(folder, case, case.rows["us"])
        cells = []
        for name, measure in PEERS.items():
            if name not in case.rows:
                cells.append("")
                continue
            theirs, target = measure(folder, case, case.rows[name]), case.targets.get(name)
            ratio = against(rate / theirs, target) if target else f"{rate / theirs:.0f}x"
            cells.append(f"{per_second(theirs)}: {ratio}")
        yield [f"`{case.model}`", case.features, f"{accuracy:.1%}", per_second(rate), *cells]


def _from_python(cases: list[Case], folder: Path) -> Iterator[list[object]]:
    for case in cases:
        if rows := case.rows.get("River"):
            ours = _in_python(folder, case, 5 * rows, "streamclf")
            theirs = _in_python(folder, case, rows, "river")
            rates = per_second(ours), per_second(theirs), against(ours / theirs, PYTHON_TARGET)
            yield [f"`{case.model}`", case.features, *rates]


def run(args: argparse.Namespace) -> None:
    cases = CASES
    if args.quick:
        cases = [c._replace(rows={who: n // 100 for who, n in c.rows.items()}) for c in cases]

    def chosen(table: str) -> list[Case]:
        return [case for case in cases if args.only in f"{table} {case.model} {case.features}"]

    print("Events a second from a file. MOA runs naive Bayes, kNN and SAM-kNN; VW is linear.\n")
    header = ["Model", "Features", "Accuracy", "streamclf", *PEERS]
    print_table(header, _from_files(chosen("file"), args.scratch))
    print("Events a second through `predict_proba_one` and `learn_one`.\n")
    header = ["Model", "Features", "streamclf", "River", "Ratio"]
    print_table(header, _from_python(chosen("python"), args.scratch))
