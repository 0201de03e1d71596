"""The runner takes a stream of files through an engine, and writes out the results."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

import msgspec
import numpy as np

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.files.chunk import Chunk
from streamclf.files.implied_settings import config_for
from streamclf.files.mail_reader import mailbox_arguments
from streamclf.results import Outcome
from streamclf.runtime.seed import open_model


class RunTotals(NamedTuple):
    """The totals say how much a run did, and how long it took."""

    records: int
    """The files had this many, whether or not they could be read."""
    events: int
    seconds: float


class RunListener(Protocol):
    """A listener hears how a run is going, so that the runner itself prints nothing."""

    def on_rejected(self, chunk: Chunk, rejected: Iterable[tuple[int, str]]) -> None:
        """Receive the rows of `chunk` that were rejected, each with the reason."""

    def on_progress(self, records: int) -> None:
        """Receive the number of records so far, after each chunk."""


def engine_for(
    files: Sequence[str], config: Config, model: Path | None, fresh: bool = False
) -> Engine:
    """Give an engine that can read `files`: a new one, or the one in a `model` file.

    `fresh` is as for `open_model`.
    """
    engine = open_model(model, config, fresh) if model else Engine(config_for(files, config))
    if model and mailbox_arguments(files) and not engine.config.fields.mail:
        raise UserError(f"{model} was not trained on mail; train one on LABEL=PATH arguments")
    engine.periodic_metrics = False  # Only `--out` would show them.
    return engine


def run_chunks(
    inputs: Iterable[tuple[Chunk, Any]],
    step: Callable[[Any], Iterable[Outcome]],
    listener: RunListener,
    out: BinaryIO | None = None,
) -> RunTotals:
    """Pass the batch beside each chunk to `step`, and write the results to `out` as JSON Lines."""
    records = events = 0
    start = time.perf_counter()
    for chunk, batch in inputs:
        for outcome in step(batch):
            listener.on_rejected(chunk, outcome.rejected)
            events += len(outcome.rows)
            if out:
                outcome.kept = chunk.kept
                out.write(outcome.lines(newline=True).data.data)
                write_record(out, outcome.metrics)
        if out:
            out.flush()
        records += chunk.file_records()
        listener.on_progress(records)
    return RunTotals(records, events, time.perf_counter() - start)


def write_record(out: BinaryIO, record: dict[str, Any] | None) -> None:
    """Write a record, if there is one, as a line of JSON."""
    if record:
        out.write(msgspec.json.encode(record) + b"\n")


def require_records(totals: RunTotals, files: Sequence[str]) -> None:
    """Raise if the files had no record at all."""
    if not totals.records:
        raise UserError(f"there are no records in {', '.join(files)}; give a file that has rows")


def pausing(chunks: Iterable[Chunk], pause: Callable[[int], int]) -> Iterator[Chunk]:
    """Recut the chunks, so that `pause` can look at the engine between the pieces.

    It is told how many records have been given, and says after how many it is next due.
    """
    given, due = 0, 1
    for chunk in chunks:
        begin = 0
        while begin < len(chunk):
            end = min(len(chunk), begin + due - given)
            yield chunk if end - begin == len(chunk) else chunk.select(np.arange(begin, end))
            given, begin = given + end - begin, end
            if given == due:
                due = pause(given)
