"""Learn from files whose order means nothing, and save the model."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from streamclf.cli.inputs import add_input_arguments, input_paths, tell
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
    from streamclf.cli.feeding import engine_for, feed, need_records, write_metrics
    from streamclf.files.outputs import check_outputs
    from streamclf.files.stream import Stream
    from streamclf.persist.snapshot import SHUFFLED

    check_outputs({}, input_paths(args), model=args.save)
    engine = engine_for(args.files, config, args.load)
    stream = Stream(
        args.files, engine.config, order=args.order, shuffle=True, known=engine.fields, note=tell
    )

    def prepare(batch: Batch) -> Encoded:
        batch.distinct = batch.anonymous = not stream.is_mail
        return engine.prepare(batch)

    work = feed(stream, engine.process, prepare=prepare)
    need_records(work, args.files)
    engine.finish()
    metrics = engine.metrics()
    if not metrics["learned"]:
        label = engine.config.fields.label
        raise UserError(f"no event has a label in {label!r}; choose another field with --label")
    # A mail stays remembered so that `filter --learn` can correct it.
    engine.snapshot({SHUFFLED: not stream.is_mail}, remembered=stream.is_mail).save(args.save)
    if args.json:
        write_metrics(sys.stdout.buffer, metrics)
    else:
        from streamclf.cli.summary import print_summary

        title = f"{args.save}, model {engine.config.model}, scored as it learned"
        print_summary(metrics, title, work, sys.stdout)
    return 0
