"""This extracts a raw message's headers, visible text, link targets and attachments' names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fast_mail_parser import ParseError, PyLazyMail, parse_many

from streamclf.mail.headers import (
    ADDED_HEADERS,
    MAIL_BYTES,
    from_json_string,
    header_pattern,
    split,
)
from streamclf.mail.html import visible

PARTS = 1000
"""A message with more lines that could start a part is read as plain text."""
HEADER_BYTES = 32 << 10
"""Further headers are not read, so that they cannot use up the tokens that the text needs."""

_SEARCH_BYTES = 500_000_000
"""A message is read as plain text if its encoded words could make the parser search more."""
_HARMLESS_BYTES = 20_000
"""A shorter message cannot trouble the parser, whatever it holds."""
_LIST_HEADERS = r"List-(?!Id)[\w-]*", "Errors-To", "X-BeenThere", "X-Mailman-Version"
"""These only repeat List-Id, and would count its evidence many times."""
_IGNORED_HEADER = header_pattern(*ADDED_HEADERS, *_LIST_HEADERS)
_BLANK = bytes(range(33))
_HEADER = re.compile(rb"\n[!-9;-~]+[ \t]*:")
_MIME = header_pattern("Content-Type", "Content-Transfer-Encoding")
_PARSED_HEADER = header_pattern(r"Content-[\w-]*", "Subject")
"""Unless some are encoded, the parser needs no others. They would take most of its time."""


class _Message(NamedTuple):
    headers: bytes  # those that count, each after a line feed
    body: bytes
    for_parser: bytes  # those of the headers that the parser needs
    has_encoded_words: bool  # in its headers


def read_all(messages: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
    """Give each message's lines of "name:value", and its text.

    What cannot be parsed is read as plain text.
    """
    halved = [_halved(message) for message in messages]
    wholes = [_for_parser(message) for message in halved]
    parsed = parse_many([*wholes], mode="lazy", threads=1)
    opened = []
    for message, whole, mail in zip(halved, wholes, parsed, strict=True):
        headers, body = message.headers, message.body
        if whole and not isinstance(mail, ParseError):
            headers, body = _headers(mail, message), _body(mail, message)
        opened.append((headers[1:HEADER_BYTES], body))
    return opened


def _halved(message: bytes) -> _Message:
    """Part the headers from the body. A text that starts otherwise has no headers."""
    _, headers, body = split(from_json_string(message).strip(_BLANK)[:MAIL_BYTES])
    if not _HEADER.match(headers):
        return _Message(b"", headers + body, b"", False)
    headers = _IGNORED_HEADER.sub(b"", headers)
    if b"?" in headers and b"=?" in headers:  # A single byte is far quicker to look for.
        return _Message(headers, body, headers, True)
    needed = b"".join([found[0] for found in _PARSED_HEADER.finditer(headers)])
    return _Message(headers, body, needed, False)


def _for_parser(message: _Message) -> bytes:
    """Give the message, or nothing if it has no headers or the parser cannot be trusted with it.

    The parser recurses into every part before it checks their depth, which can overflow the
    stack. And from each start of an encoded word it may search all the rest for its end.
    """
    raw = message.for_parser[1:] + message.body if message.headers else b""
    if len(raw) < _HARMLESS_BYTES:
        return raw
    tame = raw.count(b"\n--") <= PARTS and raw.count(b"=?") * len(raw) <= _SEARCH_BYTES
    return raw if tame else b""


def _headers(mail: PyLazyMail, message: _Message) -> bytes:
    """Decode the headers, and add a line for each attachment."""
    raw = message.headers
    if message.has_encoded_words:
        decoded = (f"\n{name}:{' '.join(values)}" for name, values in mail.headers.items())
        raw = "".join(decoded).encode()
    lines = [f"\nattachment:{part.mimetype} {part.filename}" for part in mail.attachments]
    return raw + "".join(lines).encode()


def _body(mail: PyLazyMail, message: _Message) -> bytes:
    """Give the subject and the text of every part."""
    texts = mail.text_plain
    if html := mail.text_html:
        texts = texts + visible("\n".join(html))
    # Without MIME, or without the parts that it promises, a reader is shown the body as it is.
    if (texts or mail.attachments) and _MIME.search(message.for_parser):
        return "\n".join([mail.subject, *texts]).encode()
    return b"\n".join([mail.subject.encode(), message.body])
