"""JSON is measured before it is parsed, since three bytes of it can become a Python object."""

import re

_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_ITEM = rb'(?:[^",\[{]++|%b)*+[,\[{]' % _STRING
"""This runs to the next comma or opening bracket that is outside a string."""


def has_more_items(text: bytes, most: int) -> bool:
    """Tell whether JSON has over `most` values, lists and objects. An empty one counts as two."""
    if len(text) <= most or sum(map(text.count, b",[{")) <= most:
        return False
    return re.match(rb"(?:%b){%d}+" % (_ITEM, most + 1), text, re.DOTALL) is not None
