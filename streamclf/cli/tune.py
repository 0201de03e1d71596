"""Compare settings on a file, and print the best as configuration.

Settings are scored as on a stream, each row predicted and then learned, or with --folds by
cross-validation. A setting that you give is held fixed. The model is knn unless you choose nb.
"""

from __future__ import annotations

import argparse
import sys
from itertools import takewhile
from typing import TYPE_CHECKING

from streamclf.cli.arguments import add_input_arguments
from streamclf.cli.reporting import warn
from streamclf.errors import UserError

if TYPE_CHECKING:
    from streamclf.config import Config
    from streamclf.models.base import NameLookup, Steps
    from streamclf.records.batch import Batch
    from streamclf.results import Outcome

_LISTS = {
    "knn.k": "1,3,5",
    "knn.metric": "euclidean,cosine",
    "knn.vote": "majority",
    "knn.window": "500,5000",
}
"""The settings that have an option for a list of values to try, each with an example."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument(
        "--folds", type=_two_or_more, metavar="N", help="cross-validate, if order means nothing"
    )
    parser.add_argument(
        "--rows",
        type=_two_or_more,
        default=20_000,
        metavar="N",
        help="use at most so many labelled rows (default %(default)s)",
    )
    for key, example in _LISTS.items():
        option, text = f"--{key.partition('.')[2]}", f"values to try, such as {example}"
        parser.add_argument(option, dest=key, metavar="LIST", help=text)
    parser.add_argument("--json", action="store_true", help="print every result as one JSON object")
    parser.set_defaults(model="knn")


def _two_or_more(text: str) -> int:
    if not text.isdecimal() or len(text) > 9 or int(text) < 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 2")
    return int(text)


def run(args: argparse.Namespace, config: Config) -> int:
    from streamclf.files.runner import write_record
    from streamclf.tuning.comparison import as_toml, compare
    from streamclf.tuning.grid_search import GridSearch, given_values

    lists = {key: getattr(args, key) for key in _LISTS if getattr(args, key)}
    given = given_values(
        config, {key: text.replace(" ", "").split(",") for key, text in lists.items()}
    )
    examples, columns, names = _read_examples(args, config)
    _check_examples(examples, args, config)
    search = GridSearch(config, examples, columns, names, args.folds)
    grid = search.grid(given)
    found = compare(search, grid)
    if args.json:
        write_record(sys.stdout.buffer, found)
    else:
        sys.stdout.buffer.write(as_toml(found, grid).encode())
    return 0


def _read_examples(args: argparse.Namespace, config: Config) -> tuple[Steps, int, NameLookup]:
    """Read the examples as `replay` would learn them or, for cross-validation, as `train` would."""
    from streamclf.cli.reporting import run_with_progress
    from streamclf.engine import Engine
    from streamclf.files.file_stream import FileStream
    from streamclf.files.implied_settings import config_for
    from streamclf.files.runner import require_records
    from streamclf.tuning.sample import Sample

    sample, config = Sample(), config_for(args.files, config).model_copy(update={"explain": False})
    engine = Engine(config, model=sample)
    engine.log_keeper.close()
    stream = FileStream(args.files, config, order=args.order, shuffle=bool(args.folds), warn=warn)

    def keep(batch: Batch) -> list[Outcome]:
        batch.distinct = bool(args.folds)
        return engine.process(batch)

    chunks = takewhile(lambda _: sample.size <= args.rows, stream)
    require_records(run_with_progress(stream, keep, chunks=chunks), args.files)
    examples = sample.examples()
    if len(examples.head) > args.rows:
        warn(f"tuning on {args.rows:,} of the rows; --rows sets how many")
    return (
        examples._replace(head=examples.head[: args.rows]),
        sample.columns,
        engine.learner.names(),
    )


def _check_examples(examples: Steps, args: argparse.Namespace, config: Config) -> None:
    """Refuse examples that cannot be scored, and warn of an order that misleads."""
    labels = examples.head["label"]
    classes = len(set(labels.tolist()))
    if classes < 2:
        raise UserError(
            f"the rows have fewer than two classes in {config.fields.label!r}; choose another "
            "field with --label, or add --folds 10 if a long file is sorted by class"
        )
    if args.folds and args.folds > len(labels):
        raise UserError(f"{len(labels)} examples cannot fill {args.folds} folds; lower --folds")
    if not args.folds and (labels[1:] != labels[:-1]).sum() < classes < len(labels):
        warn("the rows are sorted by class, which misleads a stream's score; add --folds 10")
