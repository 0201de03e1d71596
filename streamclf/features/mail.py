"""What a raw message shows its reader: headers, visible text, link targets and attachments."""

import re
from collections.abc import Sequence

from fast_mail_parser import ParseError, PyLazyMail, parse_many
from selectolax.lexbor import LexborHTMLParser

from streamclf.features.headers import as_sent, from_json

_ECHO = re.compile("list-(?!id)|errors-to|x-beenthere|x-mailman-v", re.I)


def read_all(messages: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
    """Each message's lines of "name:value" and its text, in UTF-8."""
    sent = [as_sent(from_json(message)) for message in messages]
    return [
        (b"", raw) if isinstance(mail, ParseError) else (_headers(mail), _body(mail))
        for raw, mail in zip(sent, parse_many(sent, mode="lazy"), strict=True)
    ]


def _headers(mail: PyLazyMail) -> bytes:
    lines = [
        f"{name}:{' '.join(values)}"
        for name, values in mail.headers.items()
        if not _ECHO.match(name)
    ]
    lines += [f"attachment:{part.mimetype} {part.filename}" for part in mail.attachments]
    return "\n".join(lines).encode()


def _body(mail: PyLazyMail) -> bytes:
    return "\n".join([mail.subject, *mail.text_plain, *map(_visible, mail.text_html)]).encode()


def _visible(html: str) -> str:
    page = LexborHTMLParser(html)
    page.strip_tags(["script", "style"])
    links = [link.attrs.sget("href") for link in page.css("a[href]")]
    return " ".join([page.text(separator=" "), *links])
