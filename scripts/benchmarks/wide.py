"""Every shape of data and every option through the command line, at one size and at ten times it.

Time should grow at most tenfold and peak memory hardly at all. The exception is events with ids,
which are remembered up to `labels.memory_mb`.
"""

import argparse
import gzip
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from scripts.benchmarks.common import STREAMCLF, per_second, print_table, synthetic, timed

Maker = Callable[[int], pl.DataFrame | list[dict]]
METRICS = ["manhattan", "minkowski", "chebyshev", "cosine", "hamming"]


def numbers(features: int, classes: int = 2) -> Maker:
    return partial(synthetic, features=features, classes=classes)


def categories(rows: int) -> pl.DataFrame:
    """From a few values a column to thousands."""
    levels = {f"x{j}": (pl.col(f"x{j}") * 2**j).cast(pl.Int64).cast(pl.String) for j in range(12)}
    return synthetic(rows, 12).with_columns(**{name: "v" + level for name, level in levels.items()})


def with_ids(rows: int) -> pl.DataFrame:
    return synthetic(rows, 8).with_row_index("id")


def european(rows: int) -> pl.DataFrame:
    """Amounts such as 1.234,50 and dates such as 31.01.2024."""
    table = synthetic(rows, 6)
    amounts = [f"{x:_.2f}".replace(".", ",").replace("_", ".") for x in table["x0"] * 5000]
    days = pl.int_range(rows).mod(5000).cast(pl.Date).dt.strftime("%d.%m.%Y")
    return table.select(pl.all().cast(pl.String).str.replace(".", ",", literal=True)).with_columns(
        amount=pl.Series(amounts), day=days
    )


def sparse(rows: int) -> list[dict]:
    """Ten of a thousand fields an event."""
    fields = np.random.default_rng(0).integers(500, size=(rows, 10)).tolist()
    return [
        {f"f{2 * field + row % 2}": field / 7 for field in chosen} | {"label": row % 2}
        for row, chosen in enumerate(fields)
    ]


def nested(rows: int) -> pl.DataFrame:
    inner = pl.struct("x2", "x3", place=pl.struct("x4", "x5"))
    return synthetic(rows, 8).select(
        "x0", "x1", "label", user=inner, pair=pl.concat_list("x6", "x7")
    )


def texts(rows: int, words: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=rows)
    ranks = rng.zipf(1.2, (rows, words)) % 50_000 + labels[:, None] * (
        rng.random((rows, words)) < 0.1
    )
    text = (
        pl.Series(ranks).arr.to_list().list.eval("w" + pl.element().cast(pl.String)).list.join(" ")
    )
    return pl.DataFrame({"text": text, "label": labels})


class Case(NamedTuple):
    name: str
    make: Maker
    rows: int
    """The larger size."""
    options: str = ""
    suffix: str = ".csv"
    command: str = "replay"


def _models(name: str, make: Maker, rows: dict[str, int], suffix: str = ".csv") -> list[Case]:
    return [Case(name, make, count, f"--model {model}", suffix) for model, count in rows.items()]


K = 1000
CASES = [
    *_models("2 features", numbers(2), {"nb": 3000 * K, "knn": 1000 * K, "auto": 200 * K}),
    *_models("1,000 features", numbers(1000), {"nb": 20 * K, "knn": 10 * K, "auto": 5 * K}),
    *_models("200 classes", numbers(8, 200), {"nb": 200 * K, "knn": 400 * K, "auto": 50 * K}),
    *_models("12 categories", categories, {"nb": 1000 * K, "knn": 300 * K, "auto": 100 * K}),
    *_models("sparse", sparse, {"nb": 200 * K, "knn": 100 * K, "auto": 50 * K}, ".jsonl"),
    *_models("nested", nested, {"nb": 500 * K}, ".jsonl"),
    *_models("2,000-word texts", partial(texts, words=2000), {"nb": 10 * K, "auto": 5 * K}),
    *_models("100-word texts", partial(texts, words=100), {"knn": 10 * K}),
    *(
        Case("8 features", numbers(8), 300 * K, f"--model knn --set knn.metric={metric}")
        for metric in METRICS
    ),
    *(
        Case("8 features", numbers(8), 1000 * K, f"--model nb {options}")
        for options in ("--out {}/out", "--report {}/report", "--delay 100")
    ),
    Case("8 features and ids", with_ids, 1000 * K, "--model nb --save {}/saved"),
    Case("gzip", numbers(8), 1000 * K, "--model nb", ".csv.gz"),
    Case("Parquet", numbers(8), 2000 * K, "--model nb", ".parquet"),
    Case("European spellings", european, 500 * K, "--model nb"),
    Case("8 features", numbers(8), 1000 * K, "--model nb --save {}/saved", command="train"),
    Case("8 features", numbers(8), 200 * K, "--model auto", command="predict"),
    *(
        Case("8 features", numbers(8), 10 * K, f"--model {model} --explain", command="predict")
        for model in ("nb", "knn", "auto")
    ),
]  # fmt: skip


def _write(data: pl.DataFrame | list[dict], path: Path) -> Path:
    if isinstance(data, list):
        path.write_text("".join(json.dumps(event) + "\n" for event in data))
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(data.write_csv().encode(), 1))
    else:
        writers = {
            ".csv": data.write_csv,
            ".jsonl": data.write_ndjson,
            ".parquet": data.write_parquet,
        }
        writers[path.suffix](path)
    return path


def _measure(case: Case, folder: Path) -> list[str]:
    data = case.make(case.rows)
    options = [option.replace("{}", str(folder)) for option in case.options.split()]
    command = [*STREAMCLF, case.command]

    def file(rows: int) -> Path:
        return _write(data[:rows], folder / f"stream{case.suffix}")

    if case.command == "predict":
        timed(*STREAMCLF, "train", file(10 * K), *options[:2], "--save", folder / "model")
        command.append(folder / "model")
    timed(*command, file(200), *options)  # Compiles, if need be.
    small, large = (timed(*command, file(rows), *options) for rows in (case.rows // 10, case.rows))
    rate = 0.9 * case.rows / max(large.seconds - small.seconds, 1e-3)
    return [
        case.name,
        f"`{case.command} {case.options.replace('{}/', '')}`",
        f"{case.rows:,}",
        per_second(rate),
        f"{small.seconds:.1f}, {large.seconds:.1f}",
        f"{small.peak_mb:.0f}, {large.peak_mb:.0f}",
    ]


def _rows(args: argparse.Namespace) -> Iterator[list[str]]:
    for case in CASES[::8] if args.quick else CASES:
        if args.only in f"{case.name} {case.command} {case.options}":
            yield _measure(
                case._replace(rows=case.rows // 20) if args.quick else case, args.scratch
            )


def run(args: argparse.Namespace) -> None:
    print("Seconds and peak MB are for a tenth of the rows, then all. The rate omits start-up.\n")
    print_table(["Data", "Command", "Rows", "Events/s", "Seconds", "Peak MB"], _rows(args))
