"""This extracts from HTML what its reader would see."""

import numpy as np
from selectolax.lexbor import LexborHTMLParser

from streamclf.jit import Bytes, Ints, inline, kernel
from streamclf.jit.arrays import extend
from streamclf.jit.dispatch import monomorphic

CHARACTERS = 256 << 10
TAGS = 8000
"""HTML past either limit is not read: a parser's time can grow with the square of either."""


def _packed(names: str) -> Ints:
    """Give each name's last eight letters as a number."""
    return np.array([int.from_bytes(name.encode()[-8:]) for name in names.split()])


_BLOCKS = _packed("br p div td th tr li dd dt h1 h2 h3 h4 h5 h6 hr img option center title"
                  " blockquote pre section article header footer")  # fmt: skip
_COPIED = _packed("a b big code em font i nobr s selectedcontent small strike strong tt u")
"""These are the tags that make a parser copy elements."""
_HIDDEN = """[hidden], [style*="display:none"], [style*="display: none"],
    [style*="visibility:hidden"], [style*="visibility: hidden"]"""
_SPAN = np.frombuffer(b"span", np.uint8)
_SPACE, _SLASH, _OPEN, _CLOSE, _A, _Z, _ZERO, _NINE = b" /<>az09"


def visible(html: str) -> list[str]:
    """Give the visible text, in which only block tags part words, and then the links' targets."""
    html = html[:CHARACTERS].lower()
    source = np.frombuffer(html.encode(), np.uint8)
    tamed = np.empty(2 * len(source), np.uint8)
    page = LexborHTMLParser(tamed[: _rewrite_tags(source, tamed)].tobytes())
    page.strip_tags(["script", "style"])
    may_hide = "hidden" in html or ("display" in html and "none" in html)
    for node in reversed(page.css(_HIDDEN) if may_hide else []):
        if node.tag != "html":
            node.decompose()
    links = [node.attrs.sget("href") for node in page.css("[href]")]
    return [page.text(), *links]


@inline
def _is_among(name: int, names: Ints) -> bool:
    found = False
    for at in range(len(names)):
        found |= names[at] == name
    return found


@monomorphic
@kernel
def _rewrite_tags(html: Bytes, out: Bytes) -> int:
    """Copy up to `TAGS` tags, with a space before each block's and spans for the `_COPIED`.

    A parser reopens unclosed formatting tags in every paragraph, which lets 40 kB of them grow into
    millions of elements. It copies an option into `selectedcontent`, which can double the tree each
    time. Spans are left alone. Returns the size, which is at most twice that of `html`.
    """
    copied = size = tags = 0
    for at in range(len(html) - 1):
        if html[at] != _OPEN:
            continue
        tags += 1
        if tags > TAGS:
            return extend(out, size, html, copied, at)
        begin = end = at + 1 + (html[at + 1] == _SLASH)
        name = 0
        while end < len(html) and (_A <= html[end] <= _Z or _ZERO <= html[end] <= _NINE):
            name, end = name << 8 | html[end], end + 1
        follower = html[end] if end < len(html) else _OPEN
        if _is_among(name, _BLOCKS):
            size, copied = extend(out, size, html, copied, at) + 1, at
            out[size - 1] = _SPACE
        elif _is_among(name, _COPIED) and (follower <= _SPACE or follower in (_SLASH, _CLOSE)):
            size, copied = extend(out, size, html, copied, begin), end
            size = extend(out, size, _SPAN, 0, len(_SPAN))
    return extend(out, size, html, copied, len(html))
