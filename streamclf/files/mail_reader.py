"""This is the reader of mail, which arguments such as spam=Junk/ name."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from streamclf.config import Config
from streamclf.config.stream import FieldsConfig
from streamclf.errors import UserError
from streamclf.files.chunk import Chunk
from streamclf.files.source import BLOCK_BYTES
from streamclf.mail.mailboxes import is_mail, read_mail
from streamclf.records.decode import from_objects

Mailbox = tuple[str | None, Path]
"""A mailbox is the label of its messages, if it has one, and its path."""
MailOrder = Literal["date", "name"]
_EVENT_BYTES = 256
"""A message counts as this much more than its size, so that empty ones fill a chunk too."""


def mailbox_arguments(arguments: Sequence[str]) -> list[Mailbox]:
    """Parse every argument as a mailbox, or return nothing if they are all tables."""
    found = [_parse_argument(argument) for argument in arguments]
    if any(found) and None in found:
        table = arguments[found.index(None)]
        os.stat(table)  # A missing file is reported as missing.
        raise UserError(
            f"{table} is not mail, as the other inputs are; read it in a run of its own"
        )
    return [mailbox for mailbox in found if mailbox]


def _parse_argument(argument: str) -> Mailbox | None:
    label, equals, path = argument.partition("=")
    if not equals or os.path.exists(argument) or os.sep in label:
        return (None, Path(argument)) if is_mail(Path(argument)) else None
    if not label.strip():
        raise UserError(f"{argument} has no label before its =; write LABEL=PATH")
    return label, Path(path).expanduser()


def _mail_field(fields: FieldsConfig) -> str:
    return fields.mail[0] if fields.mail else "mail"


def with_mail_field(config: Config) -> Config:
    """Give the settings with a field for the message, if they name none."""
    if config.fields.mail:
        return config
    fields = config.fields.model_copy(update={"mail": (_mail_field(config.fields),)})
    return config.model_copy(update={"fields": fields})


def mail_chunks(
    sources: Sequence[Mailbox], order: MailOrder, by_content: bool, fields: FieldsConfig
) -> Iterator[Chunk]:
    """Read the mailboxes as events. With `by_content`, a message's id is a hash of it."""
    names = {"id": fields.id, "label": fields.label, "mail": _mail_field(fields)}
    events: list[dict[str, Any]] = []
    size = 0
    for number, mail in enumerate(read_mail(sources, order, by_content), 1):
        events.append({names[name]: value for name, value in mail.items()})
        size += len(mail["mail"]) + _EVENT_BYTES
        if size >= BLOCK_BYTES:
            yield _chunk(events, number)
            events, size = [], 0
    if events:
        yield _chunk(events, number)


def _chunk(events: list[dict[str, Any]], last: int) -> Chunk:
    batch = from_objects(events)
    return Chunk.from_lines(batch.records, np.arange(last - len(events), last) + 1, batch.errors)
