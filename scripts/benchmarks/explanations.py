"""How fast `predict --explain` is, and how faithful the default model's explanations are.

For faithfulness, the model learns a stream and explains its last rows. Each is then asked again
with one field replaced by another row's: the field that weighed most for the answer, or another.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from scripts.benchmarks.common import STREAMCLF, per_second, print_table, synthetic, timed
from streamclf.config import Config
from streamclf.engine.engine import Engine
from streamclf.records.decode import from_json

STREAMS = ("streams/electricity", "streams/outdoor", "streams/adult", "tables/shoppers")
LEARNED, ASKED = 10_000, 500


def _rates(model: str, rows: int, folder: Path) -> list[str]:
    table, saved = synthetic(LEARNED + rows, 8), folder / "model"
    files = {name: folder / f"{name}.csv" for name in ("learned", "few", "many")}
    table[:LEARNED].with_row_index("id").write_csv(files["learned"])
    table[LEARNED : LEARNED + 200].write_csv(files["few"])
    table[LEARNED:].write_csv(files["many"])
    timed(*STREAMCLF, "train", files["learned"], "--model", model, "--save", saved)

    def rate(*options: str) -> float:
        command = *STREAMCLF, "predict", saved, *options
        few, many = (timed(*command, files[name], repeat=2) for name in ("few", "many"))
        return (rows - 200) / max(many.cpu_seconds - few.cpu_seconds, 1e-3)

    return [f"`{model}`", per_second(rate()), per_second(rate("--explain"))]


def _answers(engine: Engine, events: list[dict], explain: bool = False) -> list[dict]:
    outcomes = engine.predict(from_json(list(map(msgspec.json.encode, events))), explain, live=True)
    return [record for outcome in outcomes for record in outcome.records()]


def _faithfulness(path: Path) -> list[str]:
    rng, table = np.random.default_rng(0), pl.read_csv(path, n_rows=LEARNED + ASKED)
    events = table.rename({table.columns[-1]: "label"}).to_dicts()
    learned, asked, engine = events[:-ASKED], events[-ASKED:], Engine(Config())
    engine.process(from_json(list(map(msgspec.json.encode, learned))))
    answers = _answers(engine, asked, explain=True)
    tops, others = [], []
    for answer in answers:
        features = answer["explain"]["features"]
        tops.append(max(features, key=lambda feature: feature["weight"])["field"])
        others.append(rng.choice([name for name in table.columns[:-1] if name != tops[-1]]))

    def falls(fields: list[str]) -> np.ndarray:
        """Give the mean fall in the probability of each prediction."""
        total = np.zeros(ASKED)
        for _ in range(8):
            donors = (learned[at] for at in rng.integers(len(learned), size=ASKED))
            trios = zip(asked, fields, donors, strict=True)
            again = _answers(engine, [event | {name: donor[name]} for event, name, donor in trios])
            total += [
                was["proba"][was["prediction"]] - now["proba"][was["prediction"]]
                for was, now in zip(answers, again, strict=True)
            ]
        return total / 8

    top, other = falls(tops), falls(others)
    agree = np.mean([answer["explain"]["for"] == answer["prediction"] for answer in answers])
    shares = (
        f"{agree:.0%}",
        f"{top.mean():.3f}",
        f"{other.mean():.3f}",
        f"{np.mean(top > other):.0%}",
    )
    return [path.name.partition(".")[0], *shares]


def _streams(args: argparse.Namespace) -> Iterator[list[str]]:
    for name in STREAMS[:1] if args.quick else STREAMS:
        if args.only in f"faithfulness {name}":
            yield _faithfulness(args.data / f"{name}.csv.gz")


def run(args: argparse.Namespace) -> None:
    rows = 5000 if args.quick else 60_000
    models = [model for model in ("nb", "knn", "auto") if args.only in f"speed {model}"]
    print("Events a second of CPU time, with 8 features. The rate omits start-up.\n")
    print_table(
        ["Model", "`predict`", "`--explain`"],
        (_rates(model, rows, args.scratch) for model in models),
    )
    if args.data:
        falls = "Fall in probability, top field", "Another field", "Top field's is greater"
        print_table(["Stream", "`for` is the prediction", *falls], _streams(args))
