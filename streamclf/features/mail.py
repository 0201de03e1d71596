"""What a raw message shows its reader: headers, visible text, link targets and attachments."""

import re
from collections.abc import Sequence

from fast_mail_parser import ParseError, PyLazyMail, parse_many
from selectolax.lexbor import LexborHTMLParser

from streamclf.features.headers import as_sent, fields, from_json, split

PARTS = 1000
"""A message with more lines that could start a part is read as plain text."""
HEADER_BYTES = 32 << 10
"""Further headers are not read, so that they cannot use up the tokens that the text needs."""
HTML_CHARACTERS = 256 << 10
HTML_TAGS = 8000
"""The rest of a message's HTML is not read: a parser's time grows with the square of either."""

_SEARCH_BYTES = 500_000_000
_ECHOES = fields("List-(?!Id)[\\w-]*", "Errors-To", "X-BeenThere", "X-Mailman-Version")
"""These only repeat what List-Id says."""

_HEADER = re.compile(rb"[!-9;-~]+[ \t]*:")
_MIME = fields("Content-Type", "Content-Transfer-Encoding")
_BLOCKS = ("br|p|div|t[dhr]|li|d[dt]|h[1-6r]|img|option|center|title|blockquote|pre|section|article"
           "|header|footer")  # fmt: skip
_BREAK = re.compile(rf"<(?=/?(?:{_BLOCKS})\b)")
_FORMATTING = r"(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])"
_OPENED, _CLOSED = (re.compile(start + _FORMATTING) for start in ("<", "</"))
_HIDDEN = """[hidden], [style*="display:none"], [style*="display: none"],
    [style*="visibility:hidden"], [style*="visibility: hidden"]"""


def read_all(messages: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
    """Each message's lines of "name:value" and its text. What cannot be parsed is plain text."""
    sent = [as_sent(from_json(message)) for message in messages]
    parsed = parse_many([raw if _parsable(raw) else b"" for raw in sent], mode="lazy")
    return list(map(_read, sent, parsed))


def _parsable(raw: bytes) -> bool:
    """The parser recurses into every part before it checks their depth, which can overflow the
    stack. And from each start of an encoded word it may search all the rest for its end."""
    if len(raw) > 20_000 and (
        raw.count(b"\n--") > PARTS or raw.count(b"=?") * len(raw) > _SEARCH_BYTES
    ):
        return False
    return _HEADER.match(raw) is not None


def _read(raw: bytes, mail: PyLazyMail | ParseError) -> tuple[bytes, bytes]:
    if not _HEADER.match(raw):
        return b"", raw
    _, headers, body = split(raw)
    if not isinstance(mail, ParseError):
        headers, body = _headers(mail, headers), _body(mail, headers, body)
    return _ECHOES.sub(b"", headers)[1:HEADER_BYTES], body


def _headers(mail: PyLazyMail, raw: bytes) -> bytes:
    lines = [f"\nattachment:{part.mimetype} {part.filename}" for part in mail.attachments]
    if b"=?" in raw and mail.headers:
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
