"""The headers that a message gains on delivery, which say nothing of what its sender wrote.

Standard library only: `streamclf filter URL` uses this and must start quickly.
"""

import re

VERDICT = "X-Streamclf"

_ADDED = (
    # Earlier verdicts.
    rf"{VERDICT}[\w-]*", r"X-[\w-]*(?:Spam|Bogosity|MailScanner|Junk|CRM114|Pyzor|Razor)[\w-]*",
    r"X-Forefront-[\w-]*", r"X-MS-Exchange-Organization-[\w-]*", r"X-Microsoft-Antispam[\w-]*",
    # What mail clients and stores note: flags, folders and lengths.
    r"(?:X-)?Status", r"X-Keywords", r"X-UIDL?", r"X-IMAP(?:base)?", r"X-Mozilla-[\w-]*",
    r"X-Evolution[\w-]*", r"X-Gmail-Labels", r"X-GM-[\w-]*", r"X-Labels?", r"X-Folder[\w-]*",
    r"X-Mailbox", r"X-Account-Key", r"X-TUID", r"Content-Length", r"Lines",
)  # fmt: skip
_ADDED_FIELD = re.compile(rf"\n(?:{'|'.join(_ADDED)})[ \t]*:.*(?:\n[ \t].*)*".encode(), re.I)
_ENVELOPE = re.compile(rb"(?:>?From (?! *:).*\n)*")
_BLANK_LINE = re.compile(rb"\n\r?\n")


def as_sent(message: bytes) -> bytes:
    """The message without its mbox line, earlier verdicts and status headers."""
    begin = _ENVELOPE.match(message).end()  # type: ignore[union-attr]
    blank = _BLANK_LINE.search(message, begin)
    end = blank.start() if blank else len(message)
    return _ADDED_FIELD.sub(b"", b"\n" + message[begin:end])[1:] + message[end:]
