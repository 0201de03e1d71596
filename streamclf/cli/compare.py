"""Replay files under two configurations, and say whether they differ by more than noise.

The base is what `replay` would run. The other takes OTHER.toml in place of -c, and on top of the
remaining options.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamclf.cli.arguments import add_input_arguments
from streamclf.cli.reporting import run_with_progress, warn
from streamclf.errors import UserError

if TYPE_CHECKING:
    from streamclf.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, delay=True)
    parser.add_argument(
        "--against", type=Path, required=True, metavar="OTHER.toml", help="the other settings"
    )
    parser.add_argument("--json", action="store_true", help="print the comparison as a record")


def run(args: argparse.Namespace, config: Config) -> int:
    from streamclf.config.sources import variant
    from streamclf.files.runner import write_record
    from streamclf.metrics.paired_test import CONFIDENCE, differences

    if any(file == "-" or Path(file).is_fifo() for file in args.files):
        raise UserError("compare reads its input twice; save it to a file first")
    configs = config, variant(args, args.against, config)
    (base, base_parts), (other, other_parts) = (_replay(args, each) for each in configs)
    if not base["scored"] or not other["scored"]:
        raise UserError("no prediction met a label, so there is nothing to compare")
    record = {
        "type": "comparison",
        "events": base["events"],
        "scored": {"base": base["scored"], "other": other["scored"]},
        "blocks": len(base_parts),
        "confidence": CONFIDENCE,
        **differences((base, other), list(zip(base_parts, other_parts, strict=True))),
    }
    if args.json:
        write_record(sys.stdout.buffer, record)
    else:
        _print(record, args.against.name)
    return 0


def _replay(
    args: argparse.Namespace, config: Config
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Give the final metrics, and the scores without each block."""
    from streamclf.files.file_stream import FileStream
    from streamclf.files.runner import engine_for, pausing, require_records
    from streamclf.metrics.paired_test import BlockScores

    engine, blocks = engine_for(args.files, config, None), BlockScores()
    stream = FileStream(args.files, engine.config, order=args.order, delay=args.delay, warn=warn)
    chunks = pausing(stream, lambda records: blocks.mark(engine.evaluator.accumulators, records))
    require_records(run_with_progress(stream, engine.process_lazily, None, chunks), args.files)
    classes = engine.learner.classes
    positive = classes.find(config.verdicts.positive)
    return engine.metrics(), blocks.leaving_out(
        engine.evaluator.accumulators, classes.names, positive
    )


def _print(record: dict[str, Any], name: str) -> None:
    from streamclf.cli.printer import TablePrinter
    from streamclf.metrics.paired_test import MEASURES

    printer, scored = TablePrinter(sys.stdout), record["scored"]
    printer.line(f"{record['events']:,} events in {record['blocks']} blocks; the other is {name}")
    table = printer.table(
        "", "base", "other", "difference", f"{record['confidence']:.0%} interval", "better"
    )
    for measure in filter(record.__contains__, MEASURES):
        row, interval = record[measure], record[measure]["interval"]
        table.add_row(
            measure.replace("_", " "),
            f"{row['base']:.4f}",
            f"{row['other']:.4f}",
            f"{row['difference']:+.4f}",
            "{:+.4f} to {:+.4f}".format(*interval) if interval else "too few events",
            row["better"] or "noise",
        )
    printer.show(table)
    if scored["base"] != scored["other"]:
        warn(f"the runs scored different events: {scored['base']:,} and {scored['other']:,}")
