"""This reads mbox files, Maildirs and folders of messages as one stream of events."""

import math
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from streamclf import limits
from streamclf.errors import UserError
from streamclf.mail import mail_files
from streamclf.mail.headers import MAIL_BYTES, as_sent, header_pattern, identity, split
from streamclf.mail.mail_files import Extent, Layout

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
    """This locates a message, so that all can be sorted without being held in memory."""

    number: int  # in its file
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
        messages = _by_name([_Mailbox(label, path, spool) for label, path in sources])
        if order == "date":
            messages = _by_date(messages)
        for message in messages:
            raw = message.extent.read(2 * MAIL_BYTES)
            raw = as_sent(raw) if by_content else raw
            event = {"id": identity(raw) if by_content else message.id, "mail": raw}
            yield event if message.label is None else event | {"label": message.label}


class _Mailbox:
    """A file or a folder of mail. Making one lists its files, and opens none."""

    def __init__(self, label: str | None, path: Path, spool: IO[bytes]) -> None:
        self._label, self._path, self._spool = label, path, spool
        self._alone = not path.is_dir()
        listed = [(path.name, str(path))] if self._alone else list(_files(str(path)))
        self.files = [each for each in listed if self._alone or not each[0].endswith(_INDEXES)]
        """Each has a name and a path."""
        self._has_indexes = len(self.files) < len(listed)
        self._unread, self._found = len(self.files), 0
        self._require_mail()

    def take(self, name: str, file: str) -> list[_StoredMessage]:
        """List the messages of one of the `files`, which is taken only once.

        A text without headers is a message too, except in a mail client's store, where it is a
        setting or a log.
        """
        layout, extents = self._extents(file)
        if layout == "binary" or (layout == "text" and self._is_store):
            messages = []
        elif layout == "mbox":
            numbered = self._alone or len(extents) > 1 or name.lower().endswith(("mbox", *_MBOX))
            messages = [
                _StoredMessage(n, _id(f"{file}:{n}" if numbered else file), self._label, extent)
                for n, extent in enumerate(extents, 1)
                if not _is_deleted(extent.read(mail_files.HEAD_BYTES))
            ]
        else:
            messages = [_StoredMessage(1, _id(file), self._label, extents[0])]
        self._unread, self._found = self._unread - 1, self._found + len(messages)
        self._require_mail()
        return messages

    def _extents(self, file: str) -> tuple[Layout, list[Extent]]:
        layout, whole = mail_files.read_layout(file, self._spool)
        if layout == "mbox":
            if _holds_one_message(file):
                return "message", [whole]
            return layout, list(mail_files.split_mbox(whole))
        return layout, [mail_files.unwrap_emlx(whole) if layout == "emlx" else whole]

    @cached_property
    def _is_store(self) -> bool:
        contents = (self._extents(file) for _, file in self.files)
        return self._has_indexes or any(kind == "emlx" or len(each) > 1 for kind, each in contents)

    def _require_mail(self) -> None:
        if not (self._unread or self._found):
            raise UserError(
                f"{self._path} holds no mail; name an mbox, a Maildir or a folder of mail"
            )


def _by_name(mailboxes: Sequence[_Mailbox]) -> Iterator[_StoredMessage]:
    """Open each file in its turn. The messages of those with one name are merged by number."""
    files = sorted(((*each, box) for box in mailboxes for each in box.files), key=itemgetter(0))
    for _, namesakes in groupby(files, itemgetter(0)):
        messages: list[_StoredMessage] = []
        for name, file, box in namesakes:
            found = box.take(name, file)
            messages += map(_located, found) if messages else found
        yield from sorted(messages, key=itemgetter(0, 1))


def _by_date(messages: Iterable[_StoredMessage]) -> Iterator[_StoredMessage]:
    dated = [(_date(message.extent.read(_HEADER_BYTES)), _located(message)) for message in messages]
    return (message for _, message in sorted(dated, key=itemgetter(0)))


def _located(message: _StoredMessage) -> _StoredMessage:
    """Drop the bytes that have been read, from a message that has to wait."""
    return message._replace(extent=message.extent._replace(start=b""))


def _holds_one_message(file: str) -> bool:
    """Tell whether nothing has quoted the file's body, so that its sender could forge others."""
    return file.lower().endswith(".eml") or os.path.basename(os.path.dirname(file)) in _MAILDIR


def _is_deleted(message: bytes) -> bool:
    """Tell whether Thunderbird has deleted or moved a message, which stays until it compacts."""
    # Its own headers come first. Any later ones are the sender's.
    status = dict(reversed(_MOZILLA_STATUS.findall(split(message)[1])))
    return any(int(bits, 16) & _DELETED[header] for header, bits in status.items())


def _files(folder: str) -> Iterator[tuple[str, str]]:
    """Give the name and the path of each file of mail, in a folder or below it."""
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    folders = {entry.name: entry for entry in entries if entry.is_dir()}
    if "cur" in folders or "new" in folders:
        # A Maildir. Its other folders hold half-written mail, or mail of another kind.
        folders, entries = {name: folders[name] for name in _MAILDIR if name in folders}, []
    if "Messages" in folders:  # As Apple Mail lays them out.
        folders.pop("Attachments", None)
    yield from ((entry.name, entry.path) for entry in entries if entry.is_file())
    for name, entry in folders.items():
        if not (name.endswith(_SEARCH_COPIES) or entry.is_symlink()):
            yield from _files(entry.path)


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
