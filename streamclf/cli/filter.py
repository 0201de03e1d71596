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

from streamclf.errors import UserError

if TYPE_CHECKING:
    from streamclf.config import Config

SPAM, HAM, UNSURE, ERROR = range(4)


class Filter(Protocol):
    """A model file or a service. Messages are `as_sent`."""

    def classify(self, message: bytes, explain: bool) -> tuple[dict[str, Any], Config]:
        """The prediction record, and the settings that it was made with."""

    def learn(self, message: bytes, label: str) -> None: ...


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(error_status=ERROR)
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

    message, model = as_sent(_input()), _open(args.target, config)
    if args.learn is not None:
        if not message.strip():
            raise UserError("there is no mail on standard input; add < FILE")
        model.learn(message, args.learn)
        return 0
    record, config = model.classify(message, args.explain)
    status, verdict = _verdict(record, config.verdicts.positive)
    if args.pass_through:
        sys.stdout.buffer.write(stamped(_input(), verdict))
        return 0
    print(json.dumps(record) if args.explain else verdict)
    return status


def on_failure(argv: Sequence[str]) -> None:
    """Whatever went wrong, even with the arguments, mail that was to pass through must arrive."""
    if any(word.startswith(("-p", "--p")) for word in argv) and not sys.stdin.isatty():
        sys.stdout.buffer.write(_input())


@cache
def _input() -> bytes:
    return sys.stdin.buffer.read()


def _open(target: str, config: Config) -> Filter:
    if target.lower().startswith(("http://", "https://")):
        from streamclf.cli.filter_service import ServiceFilter

        return ServiceFilter(target, config)
    from streamclf.cli.filter_file import FileFilter

    return FileFilter(target, config)


def _verdict(record: dict[str, Any], positive: str) -> tuple[int, str]:
    """The exit status, and words such as "spam, probability=0.9931"."""
    if record["prediction"] is None:
        return UNSURE, "unsure, probability=0.5000"
    proba = {name.strip().casefold(): share for name, share in record["proba"].items()}
    positive = positive.strip().casefold()
    if "verdict" not in record or positive not in proba:
        raise UserError(
            f"a filter needs two classes, one of them {positive!r}, and this model has "
            f"{', '.join(list(record['proba'])[:5])}; set verdicts.positive to its name for spam"
        )
    verdict = record["verdict"].strip().casefold()
    status = {positive: SPAM, "unsure": UNSURE}.get(verdict, HAM)
    return status, f"{('spam', 'ham', 'unsure')[status]}, probability={proba[positive]:.4f}"


def check_label(label: str, classes: Sequence[str], positive: str) -> None:
    """A mistyped label would become a third class, and put an end to verdicts."""
    allowed = {name.strip().casefold() for name in [positive, *classes]}
    if len(allowed) < 2:
        allowed.add("ham")
    if label.strip().casefold() not in allowed:
        raise UserError(f"cannot learn {label!r}; write --learn {' or '.join(sorted(allowed))}")
