"""Classify or learn one mail from standard input.

The exit status is 0 for spam, 1 for ham, 2 for unsure and 3 for an error. With --pass-through or
--learn it is 0 unless there is an error.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from streamclf.cli.arguments import is_url
from streamclf.errors import UserError
from streamclf.mail.spam_labels import ExitStatus, read_verdict

if TYPE_CHECKING:
    from streamclf.config import Config


class MailFilter(Protocol):
    """A filter is a model file or a service. Its messages have been through `as_sent`."""

    def classify(self, message: bytes, explain: bool) -> tuple[dict[str, Any], Config]:
        """Return the prediction record, and the settings that it was made with."""

    def learn(self, message: bytes, label: str) -> None:
        """Learn the message, or correct the label that it was learned with."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(error_status=ExitStatus.ERROR)
    parser.add_argument("target", metavar="MODEL", help="a model file, or the URL of a service")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "-p",
        "--pass-through",
        "--passthrough",
        action="store_true",
        help="copy the mail to standard output, with the verdict in an X-Streamclf header",
    )
    mode.add_argument(
        "--learn", metavar="LABEL", help="learn the mail as spam or ham; creates a missing MODEL"
    )
    mode.add_argument("--explain", action="store_true", help="print the words that decided")


def run(args: argparse.Namespace, config: Config) -> int:
    from streamclf.mail.headers import as_sent, stamped

    message, model = as_sent(_read_stdin()), _open_filter(args.target, config)
    if args.learn is not None:
        if not message.strip():
            raise UserError("there is no mail on standard input; add < FILE")
        model.learn(message, args.learn)
        return 0
    record, config = model.classify(message, args.explain)
    verdict = read_verdict(record, config.verdicts.positive)
    if args.pass_through:
        sys.stdout.buffer.write(stamped(_read_stdin(), str(verdict)))
        return 0
    print(json.dumps(record) if args.explain else verdict)
    return verdict.status


def on_failure(argv: Sequence[str]) -> None:
    """Pass the mail through if that was asked, whatever went wrong, even with the arguments."""
    if any(word.startswith(("-p", "--p")) for word in argv) and not sys.stdin.isatty():
        sys.stdout.buffer.write(_read_stdin())


@cache
def _read_stdin() -> bytes:
    return sys.stdin.buffer.read()


def _open_filter(target: str, config: Config) -> MailFilter:
    if is_url(target):
        from streamclf.cli.filter.service_filter import ServiceFilter

        return ServiceFilter(target, config)
    from streamclf.cli.filter.file_filter import FileFilter

    return FileFilter(target, config)
