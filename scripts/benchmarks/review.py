"""What the review queue gains when a person labels 5 events in 100, and what it costs a stream.

After each 100 events, the person labels the queue's first five, or else every twentieth event to
have arrived. Errors are counted on each event's first prediction, and none is an error too. The
first 100 are left out, since nothing has been labelled yet. One run owes much to luck, so each
stream is run from several starting rows, going round to its beginning if need be.
"""

import argparse
import json
import tarfile
import time
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import polars as pl

from scripts.benchmarks.common import print_table, public_data, synthetic
from streamclf.config import Config
from streamclf.mail.headers import as_json
from streamclf.mail.mailboxes import read_mail
from streamclf.persist.journal import JournalEntry
from streamclf.runtime.replica import Replica
from streamclf.runtime.review.inquiries import Shortlist
from streamclf.runtime.review.queue import ReviewQueue

ROUND, LABELS = 100, 5
SPAM_TARGET = 0.7
TEXTS = ("sms", "enron1", "spamassassin")
TABLES = (
    *(f"streams/{name}" for name in ("electricity", "weather", "covertype", "adult", "sea")),
    *(f"tables/{name}" for name in ("flights", "amazon", "bank", "occupancy", "shoppers")),
    *("streams/outdoor", "streams/keystroke", "tables/diamonds", "tables/letter"),
)
STARTS, MOST_ROWS = 6, 6000


def _records(args: argparse.Namespace, name: str) -> list[dict]:
    if name != "spamassassin":
        path = public_data(args, f"{name if '/' in name else 'text/' + name}.csv.gz")
        return pl.read_csv(path, infer_schema_length=None).to_dicts()
    with tarfile.open(public_data(args, "text/spamassassin.tar.xz")) as archive:
        archive.extractall(args.scratch, filter="data")
    mails = read_mail([(label, args.scratch / name / label) for label in ("ham", "spam")], "name")
    return [{"text": as_json(mail["mail"]), "label": mail["label"]} for mail in mails]


def _entry(records: list[dict], now_ms: int) -> JournalEntry:
    return JournalEntry.of(1, [json.dumps(each).encode() for each in records], received_ms=now_ms)


def errors(records: list[dict], config: Config, from_queue: bool) -> tuple[int, int]:
    """Count the errors, and those of them that were abstentions."""
    replica, labels = Replica.start(config), [str(r["label"]) for r in records]
    wrong = abstained = 0
    for start in range(0, len(records), ROUND):
        rows = range(start, min(start + ROUND, len(records)))
        events = [records[row] | {"id": row, "label": None} for row in rows]
        for outcome in replica.outcomes(_entry(events, start)):
            answers = outcome.records() if start else ()
            wrong += sum(answer["prediction"] != labels[int(answer["id"])] for answer in answers)
            abstained += sum(answer["prediction"] is None for answer in answers)
        chosen = list(rows[ROUND // LABELS - 1 :: ROUND // LABELS])
        if from_queue:
            chosen = [int(json.loads(f.json)["id"]) for f in replica.answer(Shortlist(LABELS))]
        replica.apply(_entry([{"id": row, "label": labels[row]} for row in chosen], start))
    return wrong, abstained


def _gains(args: argparse.Namespace) -> Iterator[list]:
    for name in (name for name in (*TEXTS, *TABLES) if args.only in name):
        records, runs = _records(args, name), []
        config = Config(fields={"mail": "text"}) if name == "spamassassin" else Config()
        for start in range(1 if args.quick else STARTS):
            first = start * len(records) // STARTS
            part = (records[first:] + records[:first])[: 500 if args.quick else MOST_ROWS]
            runs.append([errors(part, config, from_queue) for from_queue in (False, True)])
        (arrival, queue), abstained = np.sum(runs, axis=0).T
        ratios = [b / max(a, 1) for (a, _), (b, _) in runs]
        target = SPAM_TARGET if name in TEXTS else 1
        verdict = f"{target:g}, {'met' if queue <= target * arrival else 'SHORT'}"
        each = " ".join(f"{ratio:.2f}" for ratio in ratios)
        totals = (f"{n} ({null})" for n, null in zip((arrival, queue), abstained, strict=True))
        yield [name, *totals, f"{queue / arrival:.2f}", each, verdict]


def _cost(entries: list[JournalEntry], config: Config) -> str:
    """Give the CPU time in the queue's own methods, over that of all the rest, by half."""
    replica, spent, shares = Replica.start(config), 0.0, []
    replica.engine.warm_up()

    def timing(method):
        def timed(*arguments):
            nonlocal spent
            began = time.thread_time()
            method(*arguments)
            spent += time.thread_time() - began

        return timed

    with patch.multiple(
        ReviewQueue, offer=timing(ReviewQueue.offer), end_entry=timing(ReviewQueue.end_entry)
    ):
        for half in (entries[: len(entries) // 2], entries[len(entries) // 2 :]):
            began, spent = time.thread_time(), 0.0
            for entry in half:
                entry.received_ms = int(1000 * time.thread_time())
                for outcome in replica.outcomes(entry):
                    outcome.lines()
            shares.append(f"{spent / (time.thread_time() - began - spent):.1%} ({spent:.2f} s)")
    return ", then ".join(shares)


def _costs(args: argparse.Namespace) -> Iterator[list]:
    """Nine events in ten come without a label, as fast as one core can take them."""
    for size, count in (2000, 400_000), (10, 20_000):
        records = synthetic(count // (50 if args.quick else 1), 8).to_dicts()
        for row, record in enumerate(records):
            record |= {"id": row, "label": None if row % 10 else record["label"]}
        entries = [_entry(records[at : at + size], 0) for at in range(0, len(records), size)]
        yield [size, count, *(_cost(entries, config) for config in (Config(), Config(model="nb")))]


def run(args: argparse.Namespace) -> None:
    if args.data and args.only != "cost":
        header = ["Errors on", "By arrival", "From the queue", "Ratio", "In each run", "Target"]
        print("In brackets are the abstentions, which last until a second class is found.\n")
        print_table(header, _gains(args))
    if args.only in "cost":
        print("The queue's CPU time, over that of decoding, learning and encoding, by half.\n")
        print_table(["Events a batch", "Events", "Default model", "nb"], _costs(args))
