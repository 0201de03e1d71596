"""Run files as a stream: predict each event, score it, then learn it."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamclf.cli.inputs import add_input_arguments, input_paths, tell

if TYPE_CHECKING:
    from streamclf.cli.feeding import Work
    from streamclf.config import Config
    from streamclf.engine import Engine
    from streamclf.files.chunk import Chunk
    from streamclf.files.stream import Stream
    from streamclf.metrics.learning_curve import History


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, delay=True)
    parser.add_argument("--load", type=Path, metavar="MODEL", help="start from a saved model")
    parser.add_argument(
        "--fresh-scores", action="store_true", help="with --load: score only these files' events"
    )
    add_output_arguments(parser)


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save", type=Path, metavar="MODEL", help="save the model at the end")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write predictions and metrics as JSON Lines"
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="write charts as one HTML file")
    parser.add_argument("--json", action="store_true", help="print only the final metrics record")


def run(args: argparse.Namespace, config: Config, title: str | None = None) -> int:
    from streamclf.cli.feeding import engine_for, write_metrics
    from streamclf.files.outputs import STANDARD, check_outputs

    results, inputs = {"--out": args.out, "--report": args.report}, input_paths(args)
    check_outputs(results, [*inputs, args.load])
    check_outputs(results, inputs, model=args.save)  # It may replace the model that is loaded.
    engine = engine_for(args.files, config, args.load, fresh=args.fresh_scores)
    names = ("standard input" if file == "-" else Path(file).name for file in args.files)
    title = title or ", ".join(names)
    metrics, work = _replay(args, engine, title)
    if not args.json:
        from streamclf.cli.summary import print_summary

        screen = sys.stderr if STANDARD in results.values() else sys.stdout
        print_summary(metrics, f"{title}, model {engine.config.model}", work, screen)
    elif args.out != STANDARD:
        write_metrics(sys.stdout.buffer, metrics)
    return 0


def _replay(args: argparse.Namespace, engine: Engine, title: str) -> tuple[dict[str, Any], Work]:
    """Writes every output in full before any replaces an earlier file."""
    from streamclf.cli.feeding import feed, need_records, write_metrics
    from streamclf.files.outputs import writing
    from streamclf.files.stream import Stream
    from streamclf.metrics.learning_curve import History

    stream = Stream(
        args.files,
        engine.config,
        order=args.order,
        delay=args.delay,
        need_label=args.load is None,
        known=engine.fields,
        note=tell,
    )
    history = History()
    with ExitStack() as outputs:
        out = args.out and outputs.enter_context(writing(args.out, stream.is_live))
        chunks = _charted(stream, engine, history) if args.report else None
        # Charts and explanations look at the engine between batches, so nothing may run ahead.
        prepare = None if args.report or engine.config.explain else engine.prepare
        work = feed(stream, engine.process, out, chunks, prepare)
        need_records(work, args.files)
        engine.finish()
        metrics = engine.metrics()
        if out:
            write_metrics(out, metrics)
            out.flush()
        if args.report:
            from streamclf.web.report import render

            report = outputs.enter_context(writing(args.report))
            report.write(render([metrics], title, history).encode(errors="replace"))
            report.flush()
        if args.save:
            engine.snapshot().save(args.save)
    return metrics, work


def _charted(stream: Stream, engine: Engine, history: History) -> Iterator[Chunk]:
    """The stream in pieces, with a point for the chart after each."""
    import numpy as np

    given = due = 0
    for chunk in stream:
        begin = 0
        while begin < len(chunk):
            due = max(due, given + 1)
            end = min(len(chunk), begin + due - given)
            yield chunk.take(np.arange(begin, end))
            given, begin = given + end - begin, end
            if given == due:
                history.add(engine.metrics())
                due = given + given // 100 + 5
