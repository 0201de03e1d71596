import re

import numpy as np

from streamclf.mail import html

PIECES = ["<", "</", ">", "/>", " ", "\n", "é", "-", "a", "b", "p", "r", "h1", "font", "span",
          "blockquote", "selectedcontent"]  # fmt: skip


def rewritten(page):
    source = np.frombuffer(page.encode(), np.uint8)
    out = np.empty(2 * len(source), np.uint8)
    return out[: html._rewrite_tags(source, out)].tobytes().decode()


def test_tags_are_rewritten_as_regular_expressions_would(rng):
    for _ in range(3000):
        page = "".join(rng.choice(PIECES, rng.integers(8)))
        slow = re.sub(r"(</?)(?:a|b|font|[a-z0-9]*selectedcontent)(?=[\s/>])", r"\1span", page)
        slow = re.sub(r"<(?=/?(?:p|br|h1|[a-z0-9]*blockquote)(?![a-z0-9]))", " <", slow)
        assert rewritten(page) == slow


def test_what_is_past_the_last_tag_is_not_read():
    assert html.visible("<i>" * html.TAGS + "seen<p>unseen") == ["seen"]
