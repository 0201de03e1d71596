"""Several commands share these arguments."""

import argparse
from pathlib import Path


def add_input_arguments(parser: argparse.ArgumentParser, delay: bool = False) -> None:
    """Add the files, `--order` and, if asked, `--delay`."""
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="CSV, JSON, Parquet, Avro, Excel...; - for standard input; LABEL=PATH for mail",
    )
    parser.add_argument(
        "--order",
        choices=["date", "name"],
        default="date",
        help="merge mail by date (the default) or by file name",
    )
    if delay:
        parser.add_argument(
            "--delay",
            type=_event_count,
            default=0,
            metavar="N",
            help="each label comes N events late",
        )


def _event_count(text: str) -> int:
    if not text.isdecimal() or len(text) > 15:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of events, such as 100")
    return int(text)


def is_url(target: str) -> bool:
    """Tell a service from a model file."""
    return target.lower().startswith(("http://", "https://"))


def input_paths(args: argparse.Namespace) -> list[Path | None]:
    """List every file or folder that the command reads, apart from a model."""
    from streamclf.files.mail_reader import mailbox_arguments

    paths = [path for _, path in mailbox_arguments(args.files)] or map(Path, args.files)
    return [*paths, args.config]
