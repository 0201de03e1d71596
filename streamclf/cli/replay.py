"""Run files as a stream: predict each event, score it, then learn it."""

from __future__ import annotations

import argparse
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamclf.cli.arguments import add_input_arguments, input_paths
from streamclf.cli.reporting import run_with_progress, warn

if TYPE_CHECKING:
    from collections.abc import Iterator

    from streamclf.config import Config
    from streamclf.engine import Engine
    from streamclf.features.encoder import Encoded
    from streamclf.files.runner import RunTotals
    from streamclf.records.batch import Batch
    from streamclf.results import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, delay=True)
    parser.add_argument("--load", type=Path, metavar="MODEL", help="start from a saved model")
    parser.add_argument(
        "--fresh-scores", action="store_true", help="with --load: score only these files' events"
    )
    add_output_arguments(parser)


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `demo` shares."""
    parser.add_argument("--save", type=Path, metavar="MODEL", help="save the model at the end")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write predictions and metrics as JSON Lines"
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="write charts as one HTML file")
    parser.add_argument("--json", action="store_true", help="print only the final metrics record")


def run(args: argparse.Namespace, config: Config, title: str | None = None) -> int:
    from streamclf.files.outputs import STANDARD_STREAM, check_outputs
    from streamclf.files.runner import engine_for, write_record

    results, inputs = {"--out": args.out, "--report": args.report}, input_paths(args)
    check_outputs(results, [*inputs, args.load])
    check_outputs(results, inputs, model=args.save)  # It may replace the model that is loaded.
    engine = engine_for(args.files, config, args.load, fresh=args.fresh_scores)
    engine.periodic_metrics = bool(args.out)
    names = ("standard input" if file == "-" else Path(file).name for file in args.files)
    title = title or ", ".join(names)
    metrics, totals = _replay(args, engine, title)
    if not args.json:
        from streamclf.cli.summary import print_summary

        file = sys.stderr if STANDARD_STREAM in results.values() else sys.stdout
        print_summary(metrics, f"{title}, model {engine.config.model}", totals, file)
    elif args.out != STANDARD_STREAM:
        write_record(sys.stdout.buffer, metrics)
    return 0


def _replay(
    args: argparse.Namespace, engine: Engine, title: str
) -> tuple[dict[str, Any], RunTotals]:
    """Run the files, and write every output in full before any replaces an earlier file."""
    from streamclf.files.file_stream import FileStream
    from streamclf.files.outputs import open_output
    from streamclf.files.runner import require_records, write_record

    stream = FileStream(
        args.files,
        engine.config,
        order=args.order,
        delay=args.delay,
        need_label=args.load is None,
        known=engine.fields,
        warn=warn,
    )

    def process(batch: Batch | Encoded) -> Iterator[Outcome]:
        # Unless it is saved, the log serves only corrections. Those need ids, and mail comes once.
        may_correct = not (batch.anonymous or stream.is_mail)
        if not args.save and not (may_correct and engine.learner.model.keeps_traces):
            engine.log_keeper.close()
        return engine.process_lazily(batch)

    with ExitStack() as outputs:
        out = args.out and outputs.enter_context(open_output(args.out, stream.is_live))
        # Explanations look at the engine between batches, so nothing may run ahead.
        prepare = None if engine.config.explain else partial(engine.prepare, for_results=bool(out))
        totals = run_with_progress(stream, process, out, prepare=prepare)
        require_records(totals, args.files)
        engine.finish()
        metrics = engine.metrics()
        if out:
            write_record(out, metrics)
            out.flush()
        if args.report:
            from streamclf.web.pages import report_page

            report = outputs.enter_context(open_output(args.report))
            report.write(report_page(engine.charts(), title).encode(errors="replace"))
            report.flush()
        if args.save:
            engine.save(args.save)
    return metrics, totals
