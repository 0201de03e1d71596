"""Learn from files whose order means nothing, and save the model."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from streamclf.cli.arguments import add_input_arguments, input_paths
from streamclf.cli.reporting import run_with_progress, warn
from streamclf.errors import UserError

if TYPE_CHECKING:
    from streamclf.config import Config
    from streamclf.features.encoder import Encoded
    from streamclf.records.batch import Batch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument(
        "--save", type=Path, metavar="MODEL", required=True, help="where to save the model"
    )
    parser.add_argument("--load", type=Path, metavar="MODEL", help="add to a saved model")
    parser.add_argument("--json", action="store_true", help="print only the final metrics record")


def run(args: argparse.Namespace, config: Config) -> int:
    from streamclf.files.file_stream import FileStream
    from streamclf.files.outputs import check_outputs
    from streamclf.files.runner import engine_for, require_records, write_record
    from streamclf.persist.snapshot import SHUFFLED

    check_outputs({}, input_paths(args), model=args.save)
    engine = engine_for(args.files, config, args.load)
    stream = FileStream(
        args.files, engine.config, order=args.order, shuffle=True, known=engine.fields, warn=warn
    )

    def prepare(batch: Batch) -> Encoded:
        # Every row of a table is an example, even where ids repeat.
        batch.distinct = batch.anonymous = not stream.is_mail
        batch.history = True
        return engine.prepare(batch, for_results=False)

    totals = run_with_progress(stream, engine.process_lazily, prepare=prepare)
    require_records(totals, args.files)
    engine.finish()
    metrics = engine.metrics()
    if not metrics["learned"]:
        label = engine.config.fields.label
        raise UserError(f"no event has a label in {label!r}; choose another field with --label")
    # A mail stays in the join store so that `filter --learn` can correct it.
    engine.save(args.save, {SHUFFLED: not stream.is_mail}, remembered=stream.is_mail)
    if args.json:
        write_record(sys.stdout.buffer, metrics)
    else:
        from streamclf.cli.summary import print_summary

        title = f"{args.save}, model {engine.config.model}, scored as it learned"
        print_summary(metrics, title, totals, sys.stdout)
    return 0
