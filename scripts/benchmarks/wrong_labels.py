"""What wrong labels do to a model, and what is left of that once they are corrected.

Two models learn the same shuffled events, one of them with some labels wrong. Both then answer
events that neither has learned. Each figure is a mean over seeds. With odd seeds labels are late,
and the corrections always come after a save.
"""

import argparse
import json
import tarfile
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from scripts.benchmarks.common import print_table, public_data
from streamclf.config.sources import validate
from streamclf.engine import Engine
from streamclf.mail.headers import as_json
from streamclf.mail.mailboxes import read_mail
from streamclf.persist.snapshot import Snapshot
from streamclf.records.decode import from_json

TAUGHT, ASKED, SPREAD, LATER = 2000, 1000, 1000, 1000
TABLES = {"adult": "streams", "weather": "streams", "bank": "tables", "letter": "tables"}


class Corpus(NamedTuple):
    bodies: list[bytes]
    """Each event's JSON, without its opening brace."""
    labels: np.ndarray
    positive: str
    settings: dict


class Trial(NamedTuple):
    wrong: int
    scattered: bool
    later: int
    """How many events come between the last wrong label and the corrections."""


def corpus_of(rows: list[dict], **settings: object) -> Corpus:
    labels = np.array([str(row.pop("label")) for row in rows])
    names, counts = np.unique(labels, return_counts=True)
    positive = str(names[counts.argmin()])
    bodies = [json.dumps(row).encode()[1:] for row in rows]
    return Corpus(bodies, labels, positive, {"verdicts": {"positive": positive}} | settings)


def corpora(args: argparse.Namespace) -> Iterator[tuple[str, Corpus]]:
    for name, folder in ({"sms": "text", "enron1": "text"} | TABLES).items():
        if args.only in name:
            path = public_data(args, f"{folder}/{name}.csv.gz")
            yield name, corpus_of(pl.read_csv(path, infer_schema=False)[:20_000].to_dicts())
    if args.only in "spamassassin":
        with tarfile.open(public_data(args, "text/spamassassin.tar.xz")) as archive:
            archive.extractall(args.scratch, filter="data")
        folders = [(label, args.scratch / "spamassassin" / label) for label in ("ham", "spam")]
        rows = [mail | {"mail": as_json(mail["mail"])} for mail in read_mail(folders, "name")]
        rows = [{"mail": row["mail"], "label": row["label"]} for row in rows]
        yield "spamassassin", corpus_of(rows, fields={"mail": ["mail"]})


def teach(engine: Engine, corpus: Corpus, rows: np.ndarray, labels: np.ndarray, late: bool) -> None:
    records = []
    for row, label in zip(rows, labels, strict=True):
        named = f'{{"id":{row},"label":"{label}"'.encode()
        event = f'{{"id":{row},'.encode() if late else named + b","
        records += [event + corpus.bodies[row], named + b"}"][: 1 + late]
    engine.process(from_json(records))


def ask(engine: Engine, corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """Give the answers: the verdict, or with many classes the prediction."""
    outcomes = engine.predict(from_json([b"{" + corpus.bodies[row] for row in rows]))
    key = "verdict" if len(engine.classes) == 2 else "prediction"
    return np.array([record[key] for outcome in outcomes for record in outcome.records()])


def compare(
    start: bytes, corpus: Corpus, order: np.ndarray, trial: Trial, missed: bool, late: bool
) -> np.ndarray:
    """Give the counts of `[true, wrong, corrected]` by `[flagged, held up, changed]`.

    The wrong labels are of the positive class if it is `missed`, and otherwise of the others.
    """
    asked, rest = order[-ASKED:], order[TAUGHT:-ASKED]
    is_positive = corpus.labels == corpus.positive
    wrong = rest[is_positive[rest] == missed][: trial.wrong]
    others = rest[~np.isin(rest, wrong)]
    among = SPREAD * trial.scattered
    rows = np.random.default_rng(0).permutation([*wrong, *others[:among]])
    rows = np.append(rows, others[among : among + trial.later])
    given = corpus.labels.astype(object)
    given[wrong] = corpus.labels[~is_positive][0] if missed else corpus.positive
    config, answers = validate(corpus.settings), []
    for labels in corpus.labels, given:
        engine = Engine.restore(Snapshot.decode(start), config)
        teach(engine, corpus, rows, labels[rows], late)
        answers.append(ask(engine, corpus, asked))
    engine = Engine.restore(engine.snapshot(), config)
    fixes = [f'{{"id":{row},"label":"{corpus.labels[row]}"}}' for row in rows if row in wrong]
    engine.process(from_json([fix.encode() for fix in fixes]))
    said, truth = np.array([*answers, ask(engine, corpus, asked)]), corpus.labels[asked]
    flagged = (said == corpus.positive) & is_positive[asked]
    held_up = (said != truth) & ~is_positive[asked]
    return np.array([flagged, held_up, said != said[0]]).sum(axis=2).T


def measure(corpus: Corpus, trials: list[Trial], seeds: range) -> np.ndarray:
    """Give the mean of `compare` over the seeds, by `[trial, missed or not]`."""
    counts = []
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(corpus.labels))
        engine = Engine(validate(corpus.settings))
        teach(engine, corpus, order[:TAUGHT], corpus.labels[order[:TAUGHT]], late=False)
        start = engine.snapshot().encode()
        for trial, missed in product(trials, (True, False)):
            counts.append(compare(start, corpus, order, trial, missed, late=seed % 2 == 1))
    return np.reshape(counts, (len(seeds), len(trials), 2, 3, 3)).mean(axis=0)


TRIALS = [
    Trial(3, False, 0),
    Trial(60, False, 0),
    Trial(300, False, 0),
    Trial(60, True, 0),
    Trial(300, True, 0),
    Trial(60, False, LATER),
    Trial(300, True, LATER),
]


def run(args: argparse.Namespace) -> None:
    trials, seeds = (TRIALS[:2], range(1)) if args.quick else (TRIALS, range(2))
    rows = []
    for name, corpus in corpora(args):
        for trial, by_direction in zip(trials, measure(corpus, trials, seeds), strict=True):
            how = "scattered" if trial.scattered else "in a burst"
            cells = [
                " / ".join(f"{n:.0f}" for n in counts) for each in by_direction for counts in each.T
            ]
            rows.append([name, f"{trial.wrong} {how}", trial.later, *cells])
    print(f"Of {ASKED} answers, with true labels / wrong ones / those corrected.\n")
    counts = ["flagged", "held up", "changed"]
    headings = [f"{error}: {count}" for error in ("Missed", "Blamed") for count in counts]
    print_table(["Data", "Wrong labels", "Events before correction", *headings], rows)
