"""This removes the headers that delivery has added to a raw message, and adds our own.

It needs only the standard library, as `streamclf filter URL` uses it and must start quickly.
"""

import base64
import hashlib
import re
from collections.abc import Mapping

VERDICT = "X-Streamclf"
MAIL_BYTES = 4 << 20
"""The rest of a longer message is not read."""

# These follow "X-" in the names of other filters' verdicts, and of clients' flags and folders.
_FILTERS = ("Streamclf", r"[\w-]{0,40}?(?:Spam|MailScanner|Junk)", "Bogosity", "CRM114", "Pyzor",
            "Razor", "Forefront", "MS-Exchange-Organization")  # fmt: skip
_CLIENT_FLAGS = ("Status", "Keywords", "UID", "IMAP", "Mozilla-", "Evolution", "Gmail-Labels",
                 "GM-", "Label", "Folder", "Mailbox", "Account-Key", "TUID")  # fmt: skip
_ADDED_EXTENSIONS = rf"X-(?:{'|'.join(_FILTERS + _CLIENT_FLAGS)})[\w-]*+"
ADDED_HEADERS = (_ADDED_EXTENSIONS, "Status", "Content-Length", "Lines")
"""These headers are added after sending, and many of them would give the label away."""

_DATA_URL = b"data:message/rfc822;base64,"
_ENVELOPE = re.compile(rb"(?:>?From (?! *:).*\n)*")
# Where lines end in a bare line feed, procmail reads on past a line that holds a carriage return.
_BLANK_LINE = {b"\n": re.compile(rb"\n\n"), b"\r\n": re.compile(rb"\n\r?\n")}
_QUOTED_FROM = re.compile(rb"\n>+From ")


def header_pattern(*names: str) -> re.Pattern[bytes]:
    """Match a whole header with the line feed before it. The first group is its value."""
    initials = "".join({name[0] for name in names})  # Most lines fail here, and quickly.
    return re.compile(
        rf"\n(?=[{initials}])(?:{'|'.join(names)})[ \t]*+:(.*(?:\n[ \t].*)*+)".encode(), re.I
    )


_ADDED_HEADER = header_pattern(*ADDED_HEADERS)


def split(message: bytes) -> tuple[bytes, bytes, bytes]:
    """Give the mbox line, the headers and the rest. Each header starts with a line feed."""
    begin = _ENVELOPE.match(message).end()  # type: ignore[union-attr]
    rest = message[begin - 1 :] if begin else b"\n" + message
    blank = _BLANK_LINE[_line_end(message, begin)].search(rest)
    end = blank.start() if blank else len(rest)
    return message[:begin], rest[:end], rest[end:]


def _line_end(message: bytes, begin: int) -> bytes:
    return b"\r\n" if message.endswith(b"\r\n", begin, message.find(b"\n", begin) + 1) else b"\n"


def with_headers(message: bytes, added: Mapping[str, str], replacing: str) -> bytes:
    """Put headers first, and remove those whose names start with `replacing`. The rest is kept."""
    envelope, headers, rest = split(message)
    end = _line_end(message, len(envelope))
    lines = b"".join(f"{name}: {value}".encode() + end for name, value in added.items())
    return envelope + lines + (header_pattern(rf"{replacing}[\w-]*").sub(b"", headers) + rest)[1:]


def stamped(message: bytes, verdict: str) -> bytes:
    """Put our verdict first, and remove any forged copy of it."""
    return with_headers(message, {VERDICT: verdict}, replacing=VERDICT)


def as_sent(message: bytes) -> bytes:
    """Remove verdicts, flags and mbox quoting, so that all stored copies have the same bytes."""
    message = message[: 2 * MAIL_BYTES]
    if b"\r" in message:
        message = message.replace(b"\r\n", b"\n")
    _, headers, rest = split(message)
    sent = _ADDED_HEADER.sub(b"", headers) + _QUOTED_FROM.sub(b"\nFrom ", rest)
    return sent[1:MAIL_BYTES].rstrip(b"\n") + b"\n"


def identity(sent: bytes) -> str:
    """Give an id to a message `as_sent`. Its Message-ID would let a sender take over another's."""
    return hashlib.sha256(sent).hexdigest()[:32]


def as_json(message: bytes) -> str:
    """Give the message itself if it is UTF-8, or else a data URL."""
    try:
        return message.decode()
    except UnicodeDecodeError:
        return (_DATA_URL + base64.b64encode(message)).decode()


def from_json_string(value: bytes) -> bytes:
    """Reverse `as_json`."""
    try:
        if value.startswith(_DATA_URL):
            return base64.b64decode(value[len(_DATA_URL) :])
    except ValueError:  # Not base64 after all, so it is read as it stands.
        pass
    return value
