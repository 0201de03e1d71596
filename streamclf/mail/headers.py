"""A raw message's headers: taking away those that delivery has added, and adding our own.

Standard library only: `streamclf filter URL` uses this and must start quickly.
"""

import base64
import hashlib
import re

VERDICT = "X-Streamclf"
MAIL_BYTES = 4 << 20
"""The rest of a longer message is not read."""

_OURS = rf"{VERDICT}[\w-]*"
_VERDICTS = ("Streamclf", r"[\w-]{0,40}?(?:Spam|MailScanner|Junk)", "Bogosity", "CRM114", "Pyzor",
             "Razor", "Forefront", "MS-Exchange-Organization")  # fmt: skip
_NOTES = ("Status", "Keywords", "UID", "IMAP", "Mozilla-", "Evolution", "Gmail-Labels", "GM-",
          "Label", "Folder", "Mailbox", "Account-Key", "TUID")  # fmt: skip
"""How the names of "X-" headers go on: other filters' verdicts, and clients' flags and folders."""
ADDED = (rf"X-(?:{'|'.join(_VERDICTS + _NOTES)})[\w-]*+", "Status", "Content-Length", "Lines")

_DATA_URL = b"data:message/rfc822;base64,"
_ENVELOPE = re.compile(rb"(?:>?From (?! *:).*\n)*")
# Where lines end in a bare line feed, procmail reads on past a line that holds a carriage return.
_BLANK_LINE = {b"\n": re.compile(rb"\n\n"), b"\r\n": re.compile(rb"\n\r?\n")}
_QUOTED_FROM = re.compile(rb"\n>+From ")


def fields(*names: str) -> re.Pattern[bytes]:
    """Matches a whole header with the line feed before it; the first group is its value."""
    initials = "".join({name[0] for name in names})  # Most lines fail here, and quickly.
    return re.compile(
        rf"\n(?=[{initials}])(?:{'|'.join(names)})[ \t]*+:(.*(?:\n[ \t].*)*+)".encode(), re.I
    )


_ADDED_FIELD = fields(*ADDED)


def split(message: bytes) -> tuple[bytes, bytes, bytes]:
    """The mbox line, the headers and the rest. Each header starts with a line feed."""
    begin = _ENVELOPE.match(message).end()  # type: ignore[union-attr]
    rest = b"\n" + message[begin:]
    blank = _BLANK_LINE[_line_end(message, begin)].search(rest)
    end = blank.start() if blank else len(rest)
    return message[:begin], rest[:end], rest[end:]


def _line_end(message: bytes, begin: int) -> bytes:
    return b"\r\n" if message.endswith(b"\r\n", begin, message.find(b"\n", begin) + 1) else b"\n"


def stamped(message: bytes, verdict: str) -> bytes:
    """The message with our header first and no other copy of it. Every other byte is kept."""
    envelope, headers, rest = split(message)
    ours = f"{VERDICT}: {verdict}".encode() + _line_end(message, len(envelope))
    return envelope + ours + (fields(_OURS).sub(b"", headers) + rest)[1:]


def as_sent(message: bytes) -> bytes:
    """The same bytes for every stored copy of a message: no verdicts, flags or mbox quoting."""
    message = message[: 2 * MAIL_BYTES]
    if b"\r" in message:
        message = message.replace(b"\r\n", b"\n")
    _, headers, rest = split(message)
    sent = _ADDED_FIELD.sub(b"", headers) + _QUOTED_FROM.sub(b"\nFrom ", rest)
    return sent[1:MAIL_BYTES].rstrip(b"\n") + b"\n"


def identity(sent: bytes) -> str:
    """An id for a message `as_sent`. Its Message-ID would let a sender take over another's."""
    return hashlib.sha256(sent).hexdigest()[:32]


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
