"""This reads mbox files, Maildirs and folders of messages as one stream of events."""

import math
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from streamclf import limits
from streamclf.errors import UserError
from streamclf.mail import mail_files
from streamclf.mail.headers import MAIL_BYTES, as_sent, header_pattern, identity, split
from streamclf.mail.mail_files import Extent

_MBOX = (".mbox", ".mbx")
_MAILDIR = ("cur", "new")
_INDEXES = (".msf", ".ibex", ".cmeta", ".index", ".plist", ".emlxpart")
"""Mail clients keep these beside the mail."""
_SEARCH_COPIES = ".mozmsgs"  # In such a folder, Thunderbird repeats an mbox for desktop search.
_HEADER_BYTES = 1 << 16
"""So much of a message is read to find its date."""
_DATE, _RECEIVED = header_pattern("Date"), header_pattern("Received")
_MOZILLA_STATUS = re.compile(rb"\nX-Mozilla-Status(2?): *([0-9a-f]{4,8})\b", re.IGNORECASE)
_DELETED = {b"": 0x0008, b"2": 0x0020_0000}
"""These bits of the two headers mark a message as expunged, and as deleted on an IMAP server."""


class _StoredMessage(NamedTuple):
    """This locates a message, so that all can be sorted without holding any in memory."""

    name: tuple[str, int]  # its file's name and its number in that file
    id: str
    label: str | None
    extent: Extent


def is_mail(path: Path) -> bool:
    """Tell whether `path` is a folder, or a file of mail rather than a table."""
    if path.is_dir() or path.suffix.lower() in (".eml", ".emlx", *_MBOX):
        return True
    return path.is_file() and mail_files.layout_of(mail_files.unpacked_head(str(path))) == "mbox"


def read_mail(
    sources: Sequence[tuple[str | None, Path]],
    order: Literal["date", "name"],
    by_content: bool = False,
) -> Iterator[dict[str, Any]]:
    """Give an event for each message, from pairs of a label and a path.

    Its id is its file and, in an mbox, its number; or, `by_content`, the one that `filter` gives.
    """
    with tempfile.NamedTemporaryFile() as spool:
        messages = []
        for label, path in sources:
            found = _messages(label, path, spool)
            if not found:
                raise UserError(
                    f"{path} holds no mail; name an mbox, a Maildir or a folder of mail"
                )
            messages += found
        messages.sort(key=lambda message: (message.name, message.id))
        if order == "date":
            messages.sort(key=lambda message: _date(message.extent.read(_HEADER_BYTES)))
        for message in messages:
            raw = message.extent.read(2 * MAIL_BYTES)
            raw = as_sent(raw) if by_content else raw
            event = {"id": identity(raw) if by_content else message.id, "mail": raw}
            yield event if message.label is None else event | {"label": message.label}


def _messages(label: str | None, path: Path, spool: IO[bytes]) -> list[_StoredMessage]:
    """List the messages of a file or a folder.

    A text without headers is a message too, except in a mail client's store, where it is a setting
    or a log.
    """
    alone, is_store = not path.is_dir(), False
    messages: list[_StoredMessage] = []
    texts: list[_StoredMessage] = []
    for file in [str(path)] if alone else _files(str(path)):
        if not alone and file.endswith(_INDEXES):
            is_store = True
            continue
        name = os.path.basename(file)
        layout, whole = mail_files.read_layout(file, spool)
        if layout == "mbox" and not _holds_one_message(file):
            extents = list(mail_files.split_mbox(whole))
            is_store |= len(extents) > 1
            numbered = alone or len(extents) > 1 or name.lower().endswith(("mbox", *_MBOX))
            messages += [
                _StoredMessage((name, n), _id(f"{file}:{n}" if numbered else file), label, extent)
                for n, extent in enumerate(extents, 1)
                if not _is_deleted(extent.read(mail_files.HEAD_BYTES))
            ]
        elif layout != "binary":
            is_store |= layout == "emlx"
            extent = mail_files.unwrap_emlx(whole) if layout == "emlx" else whole
            stored = _StoredMessage((name, 1), _id(file), label, extent)
            (texts if layout == "text" else messages).append(stored)
    return messages if is_store else messages + texts


def _holds_one_message(file: str) -> bool:
    """Tell whether nothing has quoted the file's body, so that its sender could forge others."""
    return file.lower().endswith(".eml") or os.path.basename(os.path.dirname(file)) in _MAILDIR


def _is_deleted(message: bytes) -> bool:
    """Tell whether Thunderbird has deleted or moved a message, which stays until it compacts."""
    # Its own headers come first. Any later ones are the sender's.
    status = dict(reversed(_MOZILLA_STATUS.findall(split(message)[1])))
    return any(int(bits, 16) & _DELETED[header] for header, bits in status.items())


def _files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, onerror=_fail):
        if "cur" in folders or "new" in folders:
            # A Maildir. Its other folders hold half-written mail, or mail of another kind.
            folders[:], names = [name for name in folders if name in _MAILDIR], []
        if "Messages" in folders and "Attachments" in folders:  # As Apple Mail lays them out.
            folders.remove("Attachments")
        folders[:] = [f for f in folders if not (f.startswith(".") or f.endswith(_SEARCH_COPIES))]
        files = (os.path.join(parent, name) for name in names if not name.startswith("."))
        yield from filter(os.path.isfile, files)


def _fail(error: OSError) -> None:
    raise error


def _id(place: str) -> str:
    return os.fsencode(place)[-limits.ID_BYTES :].decode(errors="ignore")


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
