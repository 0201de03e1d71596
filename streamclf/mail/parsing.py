"""This extracts a raw message's headers, visible text, link targets and attachments' names."""

import re
from collections.abc import Sequence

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


def read_all(messages: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
    """Give each message's lines of "name:value", and its text.

    What cannot be parsed is read as plain text.
    """
    halves = [_headers_and_body(message) for message in messages]
    wholes = [_for_parser(*both) for both in halves]
    parsed = parse_many([*wholes], mode="lazy")
    opened = []
    for (headers, body), whole, mail in zip(halves, wholes, parsed, strict=True):
        if whole and not isinstance(mail, ParseError):
            headers, body = _headers(mail, headers), _body(mail, headers, body)
        opened.append((headers[1:HEADER_BYTES], body))
    return opened


def _headers_and_body(message: bytes) -> tuple[bytes, bytes]:
    """Give the headers that count, and the body. A text that starts otherwise has no headers."""
    _, headers, body = split(from_json_string(message).strip(_BLANK)[:MAIL_BYTES])
    return (
        (_IGNORED_HEADER.sub(b"", headers), body)
        if _HEADER.match(headers)
        else (b"", headers + body)
    )


def _for_parser(headers: bytes, body: bytes) -> bytes:
    """Give the message, or nothing if it has no headers or the parser cannot be trusted with it.

    The parser recurses into every part before it checks their depth, which can overflow the
    stack. And from each start of an encoded word it may search all the rest for its end.
    """
    raw = headers[1:] + body if headers else b""
    if len(raw) < _HARMLESS_BYTES:
        return raw
    tame = raw.count(b"\n--") <= PARTS and raw.count(b"=?") * len(raw) <= _SEARCH_BYTES
    return raw if tame else b""


def _headers(mail: PyLazyMail, raw: bytes) -> bytes:
    """Decode the headers, and add a line for each attachment."""
    lines = [f"\nattachment:{part.mimetype} {part.filename}" for part in mail.attachments]
    if b"=?" in raw:
        decoded = (f"\n{name}:{' '.join(values)}" for name, values in mail.headers.items())
        raw = "".join(decoded).encode()
    return raw + "".join(lines).encode()


def _body(mail: PyLazyMail, headers: bytes, raw: bytes) -> bytes:
    """Give the subject and the text of every part."""
    texts = mail.text_plain
    if html := mail.text_html:
        texts = texts + visible("\n".join(html))
    # Without MIME, or without the parts that it promises, a reader is shown the body as it is.
    if (texts or mail.attachments) and _MIME.search(headers):
        raw = "\n".join(texts).encode()
    return mail.subject.encode() + b"\n" + raw
