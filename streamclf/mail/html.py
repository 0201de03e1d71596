"""This extracts from HTML what its reader would see."""

import re

from selectolax.lexbor import LexborHTMLParser

CHARACTERS = 256 << 10
TAGS = 8000
"""HTML past either limit is not read: a parser's time can grow with the square of either."""

_BLOCKS = ("br|p|div|t[dhr]|li|d[dt]|h[1-6r]|img|option|center|title|blockquote|pre|section|article"
           "|header|footer")  # fmt: skip
_BREAK = re.compile(rf"<(?=/?(?:{_BLOCKS})\b)")
_COPIED = r"(?:a|b|big|code|em|font|i|nobr|s|selectedcontent|small|strike|strong|tt|u)(?=[\s/>])"
"""These are the tags that make a parser copy elements."""
_OPENED, _CLOSED = (re.compile(start + _COPIED) for start in ("<", "</"))
_HIDDEN = """[hidden], [style*="display:none"], [style*="display: none"],
    [style*="visibility:hidden"], [style*="visibility: hidden"]"""


def visible(html: str) -> list[str]:
    """Give the visible text, in which only block tags part words, and then the links' targets."""
    html = html[:CHARACTERS].lower()
    if html.count("<") > TAGS:
        html = "<".join(html.split("<", TAGS)[:-1])
    # A parser reopens unclosed formatting tags in every paragraph, which lets 40 kB of them grow
    # into millions of elements. It copies an option into `selectedcontent`, which can double the
    # tree each time. Spans are left alone.
    html = _CLOSED.sub("</span", _OPENED.sub("<span", html))
    page = LexborHTMLParser(_BREAK.sub(" <", html))
    page.strip_tags(["script", "style"])
    for node in reversed(page.css(_HIDDEN) if "none" in html or "hidden" in html else []):
        if node.tag != "html":
            node.decompose()
    links = [node.attrs.sget("href") for node in page.css("[href]")]
    return [page.text(), *links]
