"""What the commands that read files share: their arguments, and telling of bad records."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from streamclf.errors import UserError, printable

if TYPE_CHECKING:
    from streamclf.config import Config
    from streamclf.files.chunk import Chunk

_SHOWN = 20


def add_input_arguments(parser: argparse.ArgumentParser, delay: bool = False) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="CSV, TSV, JSON Lines, Parquet or Excel; - for standard input; LABEL=PATH for mail",
    )
    parser.add_argument(
        "--order",
        choices=["date", "name"],
        default="date",
        help="merge mail by date (the default) or by file name",
    )
    if delay:
        parser.add_argument(
            "--delay", type=_count, default=0, metavar="N", help="each label comes N events late"
        )


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 15:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of events, such as 100")
    return int(text)


def input_paths(args: argparse.Namespace) -> list[Path | None]:
    """Every file or folder that the command reads, a model aside."""
    from streamclf.files.mail import mailboxes

    paths = [path for _, path in mailboxes(args.files)] or map(Path, args.files)
    return [*paths, args.config]


def with_mail(config: Config, files: Sequence[str]) -> Config:
    """The settings, with a field for the message if the input is mail."""
    from streamclf.files.mail import mail_field, mailboxes

    if not mailboxes(files) or config.fields.mail:
        return config
    fields = config.fields.model_copy(update={"mail": (mail_field(config.fields),)})
    return config.model_copy(update={"fields": fields})


def tell(message: str) -> None:
    print(f"streamclf: {printable(message)}", file=sys.stderr)


class Rejections:
    """Tells of the first bad records, and counts them all."""

    def __init__(self) -> None:
        self.count = 0
        self._first = ""

    def report(self, chunk: Chunk, rejected: Iterable[tuple[int, str]]) -> None:
        for row, reason in sorted(rejected):
            self.count += 1
            if self.count <= _SHOWN:
                message = f"{chunk.where(row)} is rejected: {reason}"
                self._first = self._first or message
                tell(message)

    def close(self, records: int | None = None) -> None:
        """Raises if all of so many `records` were rejected."""
        if self.count and self.count == records:
            raise UserError(printable(f"every record was rejected; {self._first}"))
        if self.count > _SHOWN:
            tell(f"{self.count:,} records were rejected; only the first {_SHOWN} are shown")
