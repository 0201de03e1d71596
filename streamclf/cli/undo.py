"""Take labels back, as if they had never been given.

The labels must meet every criterion. A TIME is ISO 8601 (UTC unless it says otherwise), a Unix
time, or an age such as 2h. Nothing is done if the example log does not reach that far back.
"""

import argparse
from typing import TYPE_CHECKING

from streamclf.cli import retract

if TYPE_CHECKING:
    from streamclf.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", metavar="NAME", help="who gave them, as in fields.labeller")
    parser.add_argument("--since", metavar="TIME", help="those given then or later")
    parser.add_argument("--until", metavar="TIME", help="those given then or earlier")
    retract.add_arguments(parser)


def run(args: argparse.Namespace, config: "Config") -> int:
    criteria = {"by": args.by, "since": args.since, "until": args.until, "ids": args.event}
    return retract.run("undo", criteria, args, config)
