"""The `streamclf` command.

Each command module has a one-line docstring, `add_arguments(parser)` and `run(args, config)`. It
imports its machinery inside `run`, so that `--help` and a mistyped setting answer at once.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from streamclf.errors import UserError

COMMANDS = ["demo", "replay", "publish", "serve", "export", "train", "predict", "tune", "inspect",
            "filter"]  # fmt: skip


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        status = self.get_default("error_status") or 2
        self.exit(status, f"{self.prog}: {message}; see `{self.prog} --help`\n")


def _add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument("-c", "--config", type=Path, metavar="FILE", help="a TOML file of settings")
    group.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; repeatable"
    )
    group.add_argument("--model", metavar="NAME", help="auto (the default), nb or knn")
    group.add_argument("--label", metavar="FIELD", help="the field that holds the label")
    group.add_argument("--id", metavar="FIELD", help="the field that holds the id")
    group.add_argument(
        "--ignore", action="append", default=[], metavar="FIELD", help="a field not to learn from"
    )


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="streamclf", description="A classifier that learns as events arrive.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        if not Path(__file__).with_name(f"{name}.py").exists():
            continue
        module = importlib.import_module(f"streamclf.cli.{name}")
        summary = (module.__doc__ or "").splitlines()[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        command.set_defaults(run=module.run, parser=command, error_status=None)
        module.add_arguments(command)
        _add_settings(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. One that sets the default `error_status` exits so on any failure."""
    args, unknown = _parser().parse_known_args(argv)
    if unknown:
        args.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    from streamclf.config.sources import from_command_line

    try:
        status: int = args.run(args, from_command_line(args))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # As in `streamclf predict … | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (UserError, OSError) as error:
        filename = getattr(error, "filename", None)
        cause = f"{filename}: {error.strerror}" if filename else error  # type: ignore[union-attr]
        print(f"streamclf: {cause}", file=sys.stderr)
        return args.error_status or 1
