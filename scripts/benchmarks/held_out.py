"""The default model beside MOA's learners, on streams that its constants were not chosen on."""

import argparse
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from river import datasets
from river.datasets import synth

from scripts.benchmarks.accuracy import measure, print_results
from scripts.benchmarks.common import moa_classpath, timed

ROWS = 4000
PEERS = {
    "NB": "bayes.NaiveBayes",
    "SAM-kNN": "(lazy.SAMkNN -k 5 -w 5000)",
    "ARF": "(meta.AdaptiveRandomForest -s 100)",
    "SRP": "(meta.StreamingRandomPatches -s 100)",
}


def _streams(rows: int) -> dict[str, Iterable]:
    def switch(before: Iterable, after: Iterable) -> list:
        return [*islice(before, rows // 2), *islice(after, rows // 2)]

    return {
        "phishing": datasets.Phishing(),
        "bananas": datasets.Bananas(),
        "shuttle": datasets.Shuttle(),
        "waveform": synth.Waveform(seed=5),
        "agrawal 3, then 6": switch(*(synth.Agrawal(f, 5, True, 0.05) for f in (3, 6))),
        "sine, reversed": switch(*(synth.Sine(f, 5, has_noise=True) for f in (2, 3))),
        "stagger 1, then 2": switch(*(synth.STAGGER(f, 5) for f in (1, 2))),
        "mixed, reversed": switch(*(synth.Mixed(f, 5) for f in (0, 1))),
    }


def _moa(table: pl.DataFrame, learner: str, folder: Path) -> float:
    path = folder / "stream.arff"
    attributes = "".join(f"@attribute x{j} numeric\n" for j in range(table.width - 1))
    classes = ",".join(table["label"].unique(maintain_order=True))
    rows = table.write_csv(include_header=False)
    path.write_text(f"@relation stream\n{attributes}@attribute label {{{classes}}}\n@data\n{rows}")
    task = (
        f"EvaluateInterleavedTestThenTrain -l {learner} -f 1000000000 -s (ArffFileStream -f {path})"
    )
    output = timed("java", "-cp", moa_classpath(), "moa.DoTask", task).stdout
    header, *_, last = (line.split(",") for line in output.strip().splitlines())
    return float(last[header.index("classifications correct (percent)")])


def _results(args: argparse.Namespace) -> Iterator[tuple]:
    size = 400 if args.quick else ROWS
    for name, stream in islice(_streams(size).items(), 1 if args.quick else None):
        table = pl.DataFrame(
            {f"x{j}": float(value) for j, value in enumerate(x.values())} | {"label": f"c{int(y)}"}
            for x, y in islice(stream, size)
        )
        table.write_csv(path := args.scratch / "stream.csv")
        theirs = [_moa(table, learner, args.scratch) for learner in PEERS.values()]
        yield name, theirs, *measure(path, args.scratch)


def run(args: argparse.Namespace) -> None:
    print("Accuracy and calibration error in %.\n")
    print(f"Mean margin: {np.mean(print_results(PEERS, _results(args))):+.2f}\n")
