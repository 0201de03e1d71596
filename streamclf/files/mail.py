"""Arguments such as spam=Junk/, and their mail as chunks."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from streamclf.config.stream import FieldsConfig
from streamclf.errors import UserError
from streamclf.files.chunk import Chunk
from streamclf.files.source import BLOCK_BYTES
from streamclf.mail.mailboxes import is_mail, read_mail
from streamclf.records.decode import from_objects

Mailbox = tuple[str | None, Path]
Order = Literal["date", "name"]


def mailboxes(arguments: Sequence[str]) -> list[Mailbox]:
    """Every argument as a label and a path, or nothing if they are tables."""
    found = [_mailbox(argument) for argument in arguments]
    if any(found) and None in found:
        table = arguments[found.index(None)]
        os.stat(table)
        raise UserError(
            f"{table} is not mail, as the other inputs are; read it in a run of its own"
        )
    return [mailbox for mailbox in found if mailbox]


def _mailbox(argument: str) -> Mailbox | None:
    label, equals, path = argument.partition("=")
    if not equals or os.path.exists(argument) or os.sep in label:
        return (None, Path(argument)) if is_mail(Path(argument)) else None
    if not label.strip():
        raise UserError(f"{argument} has no label before its =; write LABEL=PATH")
    return label, Path(path).expanduser()


def mail_field(fields: FieldsConfig) -> str:
    return fields.mail[0] if fields.mail else "mail"


def mail_chunks(
    sources: Sequence[Mailbox], order: Order, by_content: bool, fields: FieldsConfig
) -> Iterator[Chunk]:
    names = {"id": fields.id, "label": fields.label, "mail": mail_field(fields)}
    events: list[dict[str, Any]] = []
    size = 0
    for number, mail in enumerate(read_mail(sources, order, by_content), 1):
        events.append({names[name]: value for name, value in mail.items()})
        size += len(mail["mail"]) + 256
        if size >= BLOCK_BYTES:
            yield _chunk(events, number)
            events, size = [], 0
    if events:
        yield _chunk(events, number)


def _chunk(events: list[dict[str, Any]], last: int) -> Chunk:
    batch = from_objects(events)
    return Chunk.of(batch.records, np.arange(last - len(events), last) + 1, batch.errors)
