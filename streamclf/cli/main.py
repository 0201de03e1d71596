"""The `streamclf` command.

Each command module has a docstring, `add_arguments(parser)` and `run(args, config)`. It imports its
machinery inside `run`, so that `--help` and a mistyped setting answer at once. A command whose exit
status has a meaning of its own sets the default `error_status`, and may have `on_failure(argv)`.
"""

import argparse
import atexit
import gc
import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from streamclf.errors import UserError, printable

COMMANDS = ["demo", "replay", "publish", "serve", "export", "train", "predict", "tune", "compare",
            "inspect", "filter", "undo", "erase"]  # fmt: skip


class _UsageError(UserError):
    pass


class _Parser(argparse.ArgumentParser):
    """This parser raises on a mistake rather than exiting, so that `on_failure` still runs."""

    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message}; see `{self.prog} --help`")


class _Version(argparse.Action):
    """This looks the version up only when it is asked for, as that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version

        print(parser.prog, version("streamclf"))
        parser.exit()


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


def _parsers() -> dict[str | None, argparse.ArgumentParser]:
    """Build each command's parser and, under None, the one that lists them."""
    top = _Parser(prog="streamclf", description="A classifier that learns as events arrive.")
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers: dict[str | None, argparse.ArgumentParser] = {None: top}
    for name in COMMANDS:
        module = importlib.import_module(f"streamclf.cli.{name}")
        summary = (module.__doc__ or "").splitlines()[0]
        parser = parsers[name] = commands.add_parser(name, help=summary, description=module.__doc__)
        parser.set_defaults(run=module.run, on_failure=getattr(module, "on_failure", None))
        module.add_arguments(parser)
        _add_settings(parser)
    return parsers


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    argv = (sys.argv[1:] if argv is None else list(argv)) or ["--help"]
    _tune_process()
    parsers = _parsers()
    parser = parsers.get(argv[0], parsers[None])
    try:
        known = argv[0] in parsers
        args = parser.parse_intermixed_args(argv[1:]) if known else parser.parse_args(argv)
        from streamclf.config.sources import from_command_line

        status: int = args.run(args, from_command_line(args))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # As in `streamclf predict … | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # What a shell reports for SIGPIPE.
    except KeyboardInterrupt:
        return 130  # And for SIGINT.
    except Exception as error:
        print(_describe(error), file=sys.stderr)
        if on_failure := parser.get_default("on_failure"):
            on_failure(argv)
        return parser.get_default("error_status") or (2 if isinstance(error, _UsageError) else 1)


def _tune_process() -> None:
    """Set up BLAS, the garbage collector and the allocator for short, batch-heavy runs."""
    # Nothing here multiplies matrices, and OpenBLAS's threads would spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # Or the last collection takes a tenth of a short run.
    gc.set_threshold(400_000)  # Importing makes many objects and little garbage.
    if _after_start_up not in gc.callbacks:
        gc.callbacks.append(_after_start_up)
    # glibc keeps freed blocks up to the largest that it has seen. Otherwise each batch's arrays
    # go back to the system, and faulting them in again takes a tenth of a replay.
    bytes(30 << 20)


def _after_start_up(*_: object) -> None:
    """From the first collection on, collect more often. Decoding still makes many objects."""
    gc.set_threshold(50_000, 20, 100)


def _describe(error: Exception) -> str:
    """Give one line for a mistake that the user can mend, and a traceback for anything else."""
    if not isinstance(error, UserError | OSError):
        return traceback.format_exc().rstrip()
    named = isinstance(error, OSError) and error.filename
    cause = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]
    return f"streamclf: {printable(cause)}"
