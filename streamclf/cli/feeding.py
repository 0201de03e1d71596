"""Feeding a stream of files to an engine."""

import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from streamclf.cli.inputs import Rejections, with_mail
from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.files.ahead import read_ahead
from streamclf.files.chunk import Chunk
from streamclf.files.mail import mailboxes
from streamclf.files.stream import Stream
from streamclf.persist.snapshot import SHUFFLED, Snapshot
from streamclf.records.batch import Batch
from streamclf.results import Outcome


class Work(NamedTuple):
    records: int
    events: int
    seconds: float


def engine_for(
    files: Sequence[str], config: Config, model: Path | None, fresh: bool = False
) -> Engine:
    """A new engine, or the one in a `model` file with that file's settings as defaults.

    A `fresh` one drops the file's scores and remembered events.
    """
    if model is None:
        return Engine(with_mail(config, files))
    snapshot = Snapshot.load(model)
    fresh = fresh or snapshot.extra.get(SHUFFLED, False)
    engine = Engine.restore(snapshot, config, adopt=True, scores=not fresh)
    if mailboxes(files) and not engine.config.fields.mail:
        raise UserError(f"{model} was not trained on mail; train one on LABEL=PATH arguments")
    return engine


def feed(
    stream: Stream,
    step: Callable[[Any], list[Outcome]],
    out: BinaryIO | None = None,
    chunks: Iterable[Chunk] | None = None,
    prepare: Callable[[Batch], Any] | None = None,
) -> Work:
    """Take the batch of each of the stream's `chunks` through `step`, and the results to `out`.

    With `prepare`, the step gets what that has made of the batch, ahead, on another thread.
    """
    batches = ((chunk, chunk.batch()) for chunk in chunks or stream)
    inputs = read_ahead((chunk, prepare(batch)) for chunk, batch in batches) if prepare else batches
    rejections = Rejections()
    records = events = 0
    start = time.perf_counter()
    with _tidy_on_sigterm(), _progress(stream) as show:
        for chunk, batch in inputs:
            for outcome in step(batch):
                rejections.report(chunk, outcome.rejected)
                events += len(outcome.rows)
                if out:
                    out.write(outcome.lines(newline=True).data.data)
                    write_metrics(out, outcome.metrics)
            if out:
                out.flush()
            records += len(chunk) - int(chunk.origins["feedback"].sum())
            show(records)
    rejections.close(records)
    return Work(records, events, time.perf_counter() - start)


def write_metrics(out: BinaryIO, metrics: dict[str, Any] | None) -> None:
    if metrics:
        out.write(msgspec.json.encode(metrics) + b"\n")


def need_records(work: Work, files: Sequence[str]) -> None:
    if not work.records:
        raise UserError(f"there are no records in {', '.join(files)}; give a file that has rows")


@contextmanager
def _tidy_on_sigterm() -> Iterator[None]:
    """By default Python would stop at once, and leave half-written files behind."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _progress(stream: Stream) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    columns = [
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeRemainingColumn(compact=True),
    ]
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting (the first run compiles)", total=None)

        def show(records: int) -> None:
            share = stream.progress
            total = None if share is None else 1
            bar.update(task, description=f"{records:,} records", total=total, completed=share)

        yield show
