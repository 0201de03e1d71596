"""What a raw message shows its reader: headers, visible text, link targets and attachments."""

import re
from collections.abc import Sequence

from fast_mail_parser import ParseError, PyLazyMail, parse_many
from selectolax.lexbor import LexborHTMLParser

from streamclf.features.headers import ADDED, MAIL_BYTES, fields, from_json, split

PARTS = 1000
"""A message with more lines that could start a part is read as plain text."""
HEADER_BYTES = 32 << 10
"""Further headers are not read, so that they cannot use up the tokens that the text needs."""
HTML_CHARACTERS = 256 << 10
HTML_TAGS = 8000
"""The rest of a message's HTML is not read: a parser's time grows with the square of either."""

_SEARCH_BYTES = 500_000_000
_ECHOES = r"List-(?!Id)[\w-]*", "Errors-To", "X-BeenThere", "X-Mailman-Version"  # Of List-Id.
_UNREAD = fields(*ADDED, *_ECHOES)
_BLANK = bytes(range(33))
_HEADER = re.compile(rb"\n[!-9;-~]+[ \t]*:")
_MIME = fields("Content-Type", "Content-Transfer-Encoding")
_BLOCKS = ("br|p|div|t[dhr]|li|d[dt]|h[1-6r]|img|option|center|title|blockquote|pre|section|article"
           "|header|footer")  # fmt: skip
_BREAK = re.compile(rf"<(?=/?(?:{_BLOCKS})\b)")
_FORMATTING = r"(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])"
_OPENED, _CLOSED = (re.compile(start + _FORMATTING) for start in ("<", "</"))
_HIDDEN = """[hidden], [style*="display:none"], [style*="display: none"],
    [style*="visibility:hidden"], [style*="visibility: hidden"]"""


Opened = tuple[bytes, bytes]
"""A message's lines of "name:value", and its text."""

_AHEAD_BYTES = 16 << 20
_ahead: dict[bytes, Opened] = {}


def read_all(messages: Sequence[bytes]) -> list[Opened]:
    """What cannot be parsed is read as plain text."""
    ready = [_ahead.pop(message, None) for message in messages]
    rest = iter(_open([raw for raw, found in zip(messages, ready, strict=True) if not found]))
    return [found or next(rest) for found in ready]


def read_ahead(messages: Sequence[bytes]) -> None:
    """Do the work of a coming `read_all` now, on a thread that has time, if there is room."""
    messages = [message.strip(_BLANK) for message in messages]  # As the engine will have them.
    if sum(map(len, [*_ahead, *messages])) <= _AHEAD_BYTES:
        _ahead.update(zip(messages, _open(messages), strict=True))


def _open(messages: Sequence[bytes]) -> list[Opened]:
    halves = []
    for message in messages:
        _, headers, body = split(from_json(message).strip(_BLANK)[:MAIL_BYTES])
        if _HEADER.match(headers):
            halves.append((_UNREAD.sub(b"", headers), body))
        else:
            halves.append((b"", headers + body))
    whole = [headers[1:] + body if _parsable(headers, body) else b"" for headers, body in halves]
    opened = []
    for (headers, body), raw, mail in zip(halves, whole, parse_many(whole, mode="lazy"), strict=True):
        if raw and not isinstance(mail, ParseError):
            headers, body = _headers(mail, headers), _body(mail, headers, body)
        opened.append((headers[1:HEADER_BYTES], body))
    return opened


def _parsable(headers: bytes, body: bytes) -> bool:
    """The parser recurses into every part before it checks their depth, which can overflow the
    stack. And from each start of an encoded word it may search all the rest for its end."""
    size = len(headers) + len(body)
    if not headers or size < 20_000:
        return bool(headers)
    raw = headers + body
    return raw.count(b"\n--") <= PARTS and raw.count(b"=?") * size <= _SEARCH_BYTES


def _headers(mail: PyLazyMail, raw: bytes) -> bytes:
    lines = [f"\nattachment:{part.mimetype} {part.filename}" for part in mail.attachments]
    if b"=?" in raw:
        decoded = (f"\n{name}:{' '.join(values)}" for name, values in mail.headers.items())
        raw = "".join(decoded).encode()
    return raw + "".join(lines).encode()


def _body(mail: PyLazyMail, headers: bytes, raw: bytes) -> bytes:
    texts = mail.text_plain
    if html := mail.text_html:
        texts = texts + _visible("\n".join(html)[:HTML_CHARACTERS].lower())
    # Without MIME, or without the parts that it promises, a reader is shown the body as it is.
    if (texts or mail.attachments) and _MIME.search(headers):
        raw = "\n".join(texts).encode()
    return mail.subject.encode() + b"\n" + raw


def _visible(html: str) -> list[str]:
    """The text that a reader sees, in which only block tags part words; then the links' targets."""
    if html.count("<") > HTML_TAGS:
        html = "<".join(html.split("<", HTML_TAGS)[:-1])
    # A parser reopens unclosed formatting tags in every paragraph, which lets 40 kB of them grow
    # into millions of elements. Spans are left alone.
    html = _CLOSED.sub("</span", _OPENED.sub("<span", html))
    page = LexborHTMLParser(_BREAK.sub(" <", html))
    page.strip_tags(["script", "style"])
    for node in reversed(page.css(_HIDDEN) if "none" in html or "hidden" in html else []):
        if node.tag != "html":
            node.decompose()
    links = [node.attrs.sget("href") for node in page.css("[href]")]
    return [page.text(), *links]
