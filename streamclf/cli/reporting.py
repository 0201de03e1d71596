"""While a command reads files, it reports warnings, bad records and progress on standard error."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

from streamclf.errors import UserError, printable

if TYPE_CHECKING:
    from streamclf.files.chunk import Chunk
    from streamclf.files.file_stream import FileStream
    from streamclf.files.runner import RunTotals
    from streamclf.records.batch import Batch
    from streamclf.results import Outcome

_SHOWN_REJECTIONS = 20


def warn(message: str) -> None:
    """Print one line on standard error."""
    print(f"streamclf: {printable(message)}", file=sys.stderr)


class Reporter:
    """A reporter prints the first rejected records, counts them all, and moves a progress bar."""

    def __init__(self, show_progress: Callable[[int], None] | None = None) -> None:
        self._show_progress = show_progress
        self._rejected = 0
        self._first_rejection = ""

    def on_rejected(self, chunk: Chunk, rejected: Iterable[tuple[int, str]]) -> None:
        for row, reason in sorted(rejected):
            self._rejected += 1
            if self._rejected <= _SHOWN_REJECTIONS:
                message = f"{chunk.where(row)} is rejected: {reason}"
                self._first_rejection = self._first_rejection or message
                warn(message)

    def on_progress(self, records: int) -> None:
        if self._show_progress:
            self._show_progress(records)

    def finish(self, records: int | None = None) -> None:
        """Print the count if some were not shown, or raise if all the `records` were rejected."""
        rejected, shown = self._rejected, _SHOWN_REJECTIONS
        if rejected and rejected == records:
            raise UserError(printable(f"every record was rejected; {self._first_rejection}"))
        if rejected > shown:
            warn(f"{rejected:,} records were rejected; only the first {shown} are shown")


def run_with_progress(
    stream: FileStream,
    step: Callable[[Any], Iterable[Outcome]],
    out: BinaryIO | None = None,
    chunks: Iterable[Chunk] | None = None,
    prepare: Callable[[Batch], Any] | None = None,
) -> RunTotals:
    """Call `run_chunks` on a stream, or on `chunks` made from it, and report how it goes.

    With `prepare`, the step gets what that has made of each batch of the stream.
    """
    from streamclf.files.runner import run_chunks

    if prepare:
        inputs = stream.prepared(prepare)
    else:
        inputs = ((chunk, chunk.batch()) for chunk in chunks or stream)
    with _unwinding_on_sigterm(), _progress_bar(stream) as show_progress:
        reporter = Reporter(show_progress)
        totals = run_chunks(inputs, step, reporter, out)
    reporter.finish(totals.records)
    return totals


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into `SystemExit`, or Python would stop at once and leave drafts behind."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _progress_bar(stream: FileStream) -> Iterator[Callable[[int], None] | None]:
    """Show a bar if standard error is a terminal, and give the function that moves it."""
    if not sys.stderr.isatty():
        yield None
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
