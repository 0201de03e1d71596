"""What the example log costs, and how well and how fast labels are undone and events erased."""

import argparse
import time
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from scripts.benchmarks.common import per_second, print_table, public_data, synthetic
from scripts.traces import plain_bytes
from streamclf.config.sources import validate
from streamclf.engine import Engine
from streamclf.engine.retraction.requests import Erase, Undo
from streamclf.records.batch import Batch
from streamclf.records.decode import from_json, from_objects

FALSE_LABELS = 300
BATCH = 16_384


def _batches(table: pl.DataFrame) -> list[Batch]:
    lines = table.write_ndjson().encode().splitlines()
    batches = [from_json(lines[at : at + BATCH]) for at in range(0, len(lines), BATCH)]
    for batch in batches:
        batch.anonymous = "id" not in table.columns
    return batches


def _cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _taught(settings: dict, batches: list[Batch]) -> Engine:
    engine = Engine(validate(settings))
    for batch in batches:
        engine.process(batch)
    return engine


def _costs(args: argparse.Namespace) -> Iterator[list[str]]:
    """Time the engine alone. Reading and writing records would make the share smaller."""
    for model, ids, rows in ("nb", False, 1e6), ("nb", True, 1e6), ("auto", True, 2e5):
        if args.only not in model:
            continue
        table = synthetic(int(rows / 50 if args.quick else rows), 8)
        batches = _batches(table.with_row_index("id") if ids else table)
        both = [{"model": model, "labels": {"history_mb": 0}}, {"model": model}]
        seconds = [
            [_cpu_seconds(lambda: _taught(settings, batches)) for settings in both]  # noqa: B023
            for _ in range(7 if model == "nb" else 2)
        ]
        without, with_log = np.min(seconds, axis=0)
        files = [len(_taught(settings, batches).snapshot().encode()) / 1e6 for settings in both]
        yield [
            f"`{model}`, {'with' if ids else 'no'} ids",
            *(per_second(len(table) / each) for each in (without, with_log)),
            f"{1e9 * (with_log - without) / len(table):.0f} ns ({with_log / without - 1:.0%})",
            f"{files[0]:.1f} MB, {files[1]:.1f} MB",
        ]


def _answers(engine: Engine, events: list[dict]) -> list[dict]:
    return [r for outcome in engine.predict(from_objects(events)) for r in outcome.records()]


def _disagreement(engine: Engine, clean: Engine, events: list[dict]) -> str:
    verdicts = (
        [answer.get("verdict", answer["prediction"]) for answer in _answers(each, events)]
        for each in (engine, clean)
    )
    return f"{np.not_equal(*verdicts).mean():.2%}"


def _streams(args: argparse.Namespace) -> Iterator[tuple[str, list[dict]]]:
    for features, rows in (2, 200_000), (8, 125_000), (54, 33_000):
        table = synthetic(3000 if args.quick else rows, features)
        yield f"{features} numbers", table.to_dicts()
    if args.data:
        for name in "streams/electricity.csv.gz", "text/sms.csv.gz":
            yield name, pl.read_csv(public_data(args, name), infer_schema_length=None).to_dicts()


def _undos(args: argparse.Namespace) -> Iterator[list[object]]:
    """Fill the log, with the false labels near its start. Each label comes 100 events late."""
    for name, rows in _streams(args):
        if args.only not in name:
            continue
        *features, label = (
            rows[0] if "label" not in rows[0] else [*rows[0].keys() - {"label"}, "label"]
        )
        labels = [str(row[label]) for row in rows]
        events = [{"id": n} | {key: row[key] for key in features} for n, row in enumerate(rows)]
        events, tests, commonest = events[:-1000], events[-1000:], max({*labels}, key=labels.count)
        rare = [n for n in range(len(events) // 4, len(events)) if labels[n] != commonest]
        false, records = set(rare[:FALSE_LABELS]), []
        for n, event in enumerate(events):
            records.append(event)
            if (late := n - 100) >= 0:
                by, given = ("vandal", commonest) if late in false else ("ann", labels[late])
                records.append({"id": late, "label": given, "by": by})
        settings = {"fields": {"labeller": "by"}}
        engine = _taught(settings, [from_objects(records)])
        clean = _taught(settings, [from_objects([r for r in records if r.get("by") != "vandal"])])
        before, logged = _disagreement(engine, clean, tests), engine.log.generations
        request = Undo.of(engine.config.fields, by="vandal")
        engine.retractions.count(request)
        began, pause = time.process_time(), time.thread_time()
        engine.retractions.begin(request)
        engine.retractions.finish()
        seconds, pause = time.process_time() - began, time.thread_time() - pause
        held = f"{sum(len(generation.labels.rows) for generation in logged):,}"
        after = _disagreement(engine, clean, tests)
        yield [name, held, before, after, f"{seconds:.1f} s", f"{1000 * pause:.0f} ms"]


def _erasure(args: argparse.Namespace) -> Iterator[list[object]]:
    rows = pl.read_csv(public_data(args, "text/sms.csv.gz")).to_dicts()
    words, unknown = (
        "xyzzy plugh frobnitz quuxly zorkmid grue",
        "blorft snarple wugget klaxor vimple drant",
    )
    for n, row in enumerate(rows):
        row |= {"id": f"sms{n}", "author": n % 97}
        if n % 97 == 42:
            row |= {"id": f"xyzzy{n}", "text": words, "label": "spam"}
    engine = _taught({"fields": {"ignore": ["author"]}}, [from_objects(rows)])
    probes = [{"text": text} for text in (words, unknown)]
    for stage in "before", "after":
        scores = [f"{answer['proba']['spam']:.4f}" for answer in _answers(engine, probes)]
        yield [stage, *scores, plain_bytes(engine.snapshot().encode()).count(b"xyzzy")]
        engine.retractions.carry_out(Erase.of(engine.config.fields, {"author": "42"}, ()))


def run(args: argparse.Namespace) -> None:
    print_table(
        ["Model", "No log", "Log", "Cost an event", "Saved, without and with"], _costs(args)
    )
    header = ["Stream", "Labels logged", "Verdicts changed", "After undo", "CPU", "Engine's thread"]
    print_table(header, _undos(args))
    if args.data and args.only in "erasure":
        print_table(["Erasure", "Their words", "Unknown words", "Traces held"], _erasure(args))
