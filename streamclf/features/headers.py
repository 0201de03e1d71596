"""A raw message as its sender wrote it, whatever delivery has added, and as a JSON string.

Standard library only: `streamclf filter URL` uses this and must start quickly.
"""

import base64
import re

VERDICT = "X-Streamclf"
MAIL_BYTES = 4 << 20
"""The rest of a longer message is not read."""

_ADDED = (
    # Earlier verdicts.
    rf"{VERDICT}[\w-]*", r"X-[\w-]{0,40}?(?:Spam|Bogosity|MailScanner|Junk|CRM114|Pyzor|Razor)[\w-]*",
    r"X-Forefront-[\w-]*", r"X-MS-Exchange-Organization-[\w-]*", r"X-Microsoft-Antispam[\w-]*",
    # What mail clients and stores note: flags, folders and lengths.
    r"(?:X-)?Status", r"X-Keywords", r"X-UIDL?", r"X-IMAP(?:base)?", r"X-Mozilla-[\w-]*",
    r"X-Evolution[\w-]*", r"X-Gmail-Labels", r"X-GM-[\w-]*", r"X-Labels?", r"X-Folder[\w-]*",
    r"X-Mailbox", r"X-Account-Key", r"X-TUID", r"Content-Length", r"Lines",
)  # fmt: skip
_DATA_URL = b"data:message/rfc822;base64,"
_ENVELOPE = re.compile(rb"(?:>?From (?! *:).*\n)*")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_QUOTED_FROM = re.compile(rb"\n>+From ")


def fields(*names: str) -> re.Pattern[bytes]:
    """Matches a whole header with the line feed before it; the first group is its value."""
    return re.compile(rf"\n(?:{'|'.join(names)})[ \t]*+:(.*(?:\n[ \t].*)*+)".encode(), re.I)


_ADDED_FIELD = fields(*_ADDED)


def split(message: bytes) -> tuple[bytes, bytes, bytes]:
    """The mbox line, the headers and the rest. Each header starts with a line feed."""
    begin = _ENVELOPE.match(message).end()  # type: ignore[union-attr]
    rest = b"\n" + message[begin:]
    blank = _BLANK_LINE.search(rest)
    end = blank.start() if blank else len(rest)
    return message[:begin], rest[:end], rest[end:]


def as_sent(message: bytes) -> bytes:
    """The same bytes for every stored copy of a message: no verdicts, flags or mbox quoting."""
    message = message[: 2 * MAIL_BYTES]
    if b"\r" in message:
        message = message.replace(b"\r\n", b"\n")
    _, headers, rest = split(message)
    sent = _ADDED_FIELD.sub(b"", headers) + _QUOTED_FROM.sub(b"\nFrom ", rest)
    return sent[1:MAIL_BYTES].rstrip(b"\n") + b"\n"


def as_json(message: bytes) -> str:
    """The message itself if it is UTF-8, or else a data URL."""
    try:
        return message.decode()
    except UnicodeDecodeError:
        return (_DATA_URL + base64.b64encode(message)).decode()


def from_json(value: bytes) -> bytes:
    """The reverse of `as_json`."""
    try:
        if value.startswith(_DATA_URL):
            return base64.b64decode(value[len(_DATA_URL) :])
    except ValueError:  # Not base64 after all, so it is read as it stands.
        pass
    return value
