"""Forget events, such as one person's, and what they have taught.

An event goes if --event names it, or if it has every --where value. The field need not be a
feature. Examples that have left the example log stay inside sums and weights.
"""

import argparse
from typing import TYPE_CHECKING

from streamclf.cli import retract
from streamclf.errors import UserError

if TYPE_CHECKING:
    from streamclf.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        type=_field_and_value,
        metavar="FIELD=VALUE",
        help="the events that have this value; repeatable",
    )
    retract.add_arguments(parser)


def _field_and_value(text: str) -> tuple[str, str]:
    field, equals, value = text.partition("=")
    if not field.strip() or not equals:
        raise argparse.ArgumentTypeError("write FIELD=VALUE, such as author=42")
    return field.strip(), value


def run(args: argparse.Namespace, config: "Config") -> int:
    if len(where := dict(args.where)) < len(args.where):
        raise UserError("no event has two values in one field; erase one value at a time")
    return retract.run("erase", {"where": where, "ids": args.event}, args, config)
