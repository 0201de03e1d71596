"""Print a saved model's prediction for each record; nothing is learned."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from streamclf.cli.arguments import add_input_arguments
from streamclf.cli.reporting import run_with_progress, warn

if TYPE_CHECKING:
    from streamclf.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_file", type=Path, metavar="MODEL", help="from train or --save")
    add_input_arguments(parser)
    parser.add_argument("--explain", action="store_true", help="say why, in each record")


def run(args: argparse.Namespace, config: Config) -> int:
    from streamclf.files.file_stream import FileStream
    from streamclf.files.runner import engine_for

    engine = engine_for(args.files, config, args.model_file, fresh=True)
    engine.evaluator.ranks_trials = True  # So that `verdicts.rate` is a share of these files.
    stream = FileStream(
        args.files,
        engine.config,
        order=args.order,
        need_label=False,
        known=engine.fields,
        warn=warn,
    )
    predict = partial(engine.predict_lazily, explain=args.explain or config.explain)
    if not run_with_progress(stream, predict, sys.stdout.buffer).records:
        warn(f"there are no records in {', '.join(args.files)}")
    return 0
