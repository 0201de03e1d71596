"""Show what a model has learned.

Its classes and their priors, each field's kind and statistics, and the weights of its parts.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamclf.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="MODEL", help="a model file")
    parser.add_argument("--json", action="store_true", help="print all of it, as one JSON object")


def run(args: argparse.Namespace, config: "Config") -> int:
    import msgspec

    from streamclf.runtime.seed import open_model

    description = open_model(args.file, config).describe()
    if args.json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(description)) + b"\n")
    else:
        from streamclf.cli.description import print_description

        print_description(description, str(args.file), sys.stdout)
    return 0
