"""What one forum that disagrees does to seven others, and what 10,000 tenants cost.

Eight forums label shuffled events, and one of them does so wrongly. Each forum, and a ninth that
has given no label, is then asked about events that nobody has learned. The yardstick is the same
stream without the wrong forum's events. A text counts as marked by its verdict, and a table's row
by its prediction, since few of those are ever sure enough for a verdict.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from scripts.benchmarks.common import STREAMCLF, print_table, public_data, synthetic, timed
from scripts.benchmarks.wrong_labels import TABLES, Corpus, corpora
from streamclf.config.sources import validate
from streamclf.engine import Engine
from streamclf.records.decode import from_json

FORUMS, MOST_TAUGHT, ASKED, MANY = 8, 8000, 1000, 10_000


class Dissent(NamedTuple):
    labels: str
    """It is lenient (no event is positive) or contrary (each label is another class's)."""
    share: float
    first: bool


DISSENTS = [
    Dissent("lenient", 1 / FORUMS, False),
    Dissent("lenient", 0.5, True),
    Dissent("lenient", 0.8, False),
    Dissent("contrary", 1 / FORUMS, False),
    Dissent("contrary", 0.5, True),
    Dissent("contrary", 0.5, False),
    Dissent("contrary", 0.8, False),
]


def taught(corpus: Corpus, rows: np.ndarray, forums: np.ndarray, labels: np.ndarray) -> Engine:
    fields = corpus.settings.get("fields", {}) | {"tenant": "forum"}
    engine = Engine(validate(corpus.settings | {"fields": fields}))
    heads = (f'{{"forum":{f},"label":"{label}",' for f, label in zip(forums, labels, strict=True))
    engine.process(
        from_json([h.encode() + corpus.bodies[r] for h, r in zip(heads, rows, strict=True)])
    )
    return engine


def marked(engine: Engine, corpus: Corpus, rows: np.ndarray, forum: int, key: str) -> np.ndarray:
    """Count the positive events that a forum would have marked, and the others."""
    batch = from_json([b'{"forum":%d,' % forum + corpus.bodies[row] for row in rows])
    said = np.array([r[key] for outcome in engine.predict(batch) for r in outcome.records()])
    is_positive = corpus.labels[rows[said == corpus.positive]] == corpus.positive
    return np.array([is_positive.sum(), (~is_positive).sum()])


def trial(corpus: Corpus, dissent: Dissent, key: str, seed: int) -> np.ndarray:
    """Give `marked` for a strict forum without the wrong one, and then a strict, a new and that."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(corpus.labels))
    asked, rows = order[:ASKED], order[ASKED:][:MOST_TAUGHT]
    chance = np.linspace(0, 1, len(rows)) if dissent.first else rng.random(len(rows))
    wrong, labels = chance < dissent.share, corpus.labels[rows]
    forums = np.where(wrong, 0, rng.integers(1, FORUMS, len(rows)))
    without = taught(corpus, rows[~wrong], forums[~wrong], labels[~wrong])
    names = np.unique(corpus.labels)
    contrary = names[(np.searchsorted(names, labels) + 1) % len(names)]
    spoiled = (labels == corpus.positive) | (dissent.labels == "contrary")
    engine = taught(corpus, rows, forums, np.where(wrong & spoiled, contrary, labels))
    asks = [(without, 1), (engine, 1), (engine, FORUMS), (engine, 0)]
    return np.array([marked(model, corpus, asked, forum, key) for model, forum in asks])


def dissent_rows(args: argparse.Namespace) -> Iterator[list[object]]:
    for name, corpus in corpora(args):
        for dissent in DISSENTS[:1] if args.quick else DISSENTS:
            counts = trial(corpus, dissent, "prediction" if name in TABLES else "verdict", seed=0)
            how = f"{dissent.labels}, {dissent.share:.0%} of labels{', first' * dissent.first}"
            shares = (
                f"{hits / max(counts[0, 0], 1):.0%} ({misses})" for hits, misses in counts[1:]
            )
            yield [name, how, f"{counts[0, 0]} ({counts[0, 1]})", *shares]


def cost_rows(args: argparse.Namespace) -> Iterator[list[object]]:
    size, rng = 200_000 if args.quick else 1_000_000, np.random.default_rng(1)
    texts = pl.read_csv(public_data(args, "text/sms.csv.gz"), infer_schema=False)
    tables = {
        "8 numbers": synthetic(size, 8),
        "sms": texts.sample(size, with_replacement=True, seed=0),
    }
    for name, table in tables.items():
        path, forums = args.scratch / "events.parquet", rng.integers(MANY, size=size)
        table.with_columns(forum=pl.Series(forums).cast(pl.String)).write_parquet(path)
        plain, shared = (
            timed(*STREAMCLF, "replay", path, *options, repeat=2)
            for options in (["--ignore", "forum"], ["--set", "fields.tenant=forum"])
        )
        rate = plain.cpu_seconds / shared.cpu_seconds
        yield [name, f"{rate:.2f}", f"{plain.peak_mb:.0f}", f"{shared.peak_mb:.0f}"]


def run(args: argparse.Namespace) -> None:
    if args.only != "cost":
        print("Positive events marked, against the yardstick's (and other events marked).\n")
        header = ["Data", "The wrong forum", "Yardstick", "Strict", "New", "Wrong"]
        print_table(header, dissent_rows(args))
    if args.only in "cost":
        header = ["Data", f"Rate with {MANY:,} tenants, by CPU time", "MB without", "MB with"]
        print_table(header, cost_rows(args))
