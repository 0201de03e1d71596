"""This reads mbox files, Maildirs and folders of messages as one stream of events."""

import mailbox
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from streamclf import limits
from streamclf.errors import UserError
from streamclf.mail.headers import MAIL_BYTES, as_sent, header_pattern, identity, split

_MBOX = (".mbox", ".mbx")
_INDEXES = (".msf", ".ibex", ".cmeta", ".index")  # Mail clients keep these beside the mail.
_HEADER_BYTES = 1 << 16
"""So much of a message is read to find its date."""
_DATE, _RECEIVED = header_pattern("Date"), header_pattern("Received")


class _StoredMessage(NamedTuple):
    """This locates a message, so that all can be sorted without holding any in memory."""

    name: tuple[str, int]  # its file's name and its number in that file
    id: str
    label: str | None
    read: Callable[[int], bytes]  # up to so many bytes


def is_mail(path: Path) -> bool:
    """Tell whether `path` is a folder, or a file of mail rather than a table."""
    if path.is_dir() or path.suffix.lower() in (".eml", *_MBOX):
        return True
    return path.is_file() and not path.suffix and _read(str(path), 5) == b"From "


def read_mail(
    sources: Sequence[tuple[str | None, Path]],
    order: Literal["date", "name"],
    by_content: bool = False,
) -> Iterator[dict[str, Any]]:
    """Give an event for each message, from pairs of a label and a path.

    Its id is its file and, in an mbox, its number; or, `by_content`, the one that `filter` gives.
    """
    with ExitStack() as stack:
        messages = []
        for label, path in sources:
            found = list(_messages(label, path, stack))
            if not found:
                raise UserError(
                    f"{path} holds no mail; name an mbox, a Maildir or a folder of mail"
                )
            messages += found
        messages.sort(key=lambda message: (message.name, message.id))
        if order == "date":
            messages.sort(key=lambda message: _date(message.read(_HEADER_BYTES)))
        for message in messages:
            raw = message.read(2 * MAIL_BYTES)
            raw = as_sent(raw) if by_content else raw
            event = {"id": identity(raw) if by_content else message.id, "mail": raw}
            yield event if message.label is None else event | {"label": message.label}


def _messages(label: str | None, path: Path, stack: ExitStack) -> Iterator[_StoredMessage]:
    # A single message may start with an mbox line too, and have "From " unquoted in its body.
    alone = not path.is_dir()
    for file in [str(path)] if alone else _files(str(path)):
        name, suffix = os.path.basename(file), os.path.splitext(file)[1].lower()
        if (suffix in _MBOX or (alone and suffix != ".eml")) and _read(file, 5) == b"From ":
            box = stack.enter_context(closing(mailbox.mbox(file, create=False)))
            for number, key in enumerate(box.iterkeys(), 1):
                read = partial(_read_from, box, key)
                yield _StoredMessage((name, number), _id(f"{file}:{number}"), label, read)
        elif not alone or path.stat().st_size:
            yield _StoredMessage((name, 1), _id(file), label, partial(_read, file))


def _files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, onerror=_fail):
        if "cur" in folders or "new" in folders:
            # A Maildir. Its other folders hold half-written mail, or mail of another kind.
            folders[:], names = [name for name in folders if name in ("cur", "new")], []
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if not name.startswith(".") and not name.endswith(_INDEXES):
                yield os.path.join(parent, name)


def _fail(error: OSError) -> None:
    raise error


def _id(place: str) -> str:
    return os.fsencode(place)[-limits.ID_BYTES :].decode(errors="ignore")


def _read(file: str, size: int) -> bytes:
    with open(file, "rb", buffering=0) as stream:
        return stream.read(min(size, os.fstat(stream.fileno()).st_size))


def _read_from(box: mailbox.mbox, key: str, size: int) -> bytes:
    return box.get_file(key).read(size)


def _date(message: bytes) -> float:
    """Give the time of writing or, failing that, of receipt. Mail with neither goes last."""
    _, headers, _ = split(message)
    for field in (_DATE, _RECEIVED):
        try:
            found = field.search(headers)
            if date := found and parsedate_tz(found[1].rpartition(b";")[2].decode("latin-1")):
                return mktime_tz(date)
        except (ValueError, OverflowError):
            continue
    return math.inf
