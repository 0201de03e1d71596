"""The way back from cells to JSON's values. Nulls and empty lists have no cells, and are lost."""

import math
from collections import defaultdict
from typing import Any

import msgspec
import numpy as np

from streamclf.records.batch import Cells, field_key
from streamclf.records.named_cells import select_cells, within
from streamclf.records.numbers.digits import EXACT

_OWN, _STRINGS = 0, 1
"""Beside its children's names, a node has these keys: for its own value, and a list's strings."""
_Node = dict[str | int, Any]


def json_values(records: Cells, name: str) -> dict[int, Any]:
    """Give a field's value in each row that has it, with its lists and objects put together."""
    starts, cells, data = select_cells(records, within(records, name))
    rows, text = np.repeat(np.arange(len(starts) - 1), np.diff(starts)).tolist(), data.data
    values = [
        _scalar(number, text[begin:end])
        for number, begin, end in cells[["number", "begin", "end"]].tolist()
    ]
    if (cells["key"] == field_key(name)).all():
        return dict(zip(rows, values, strict=True))
    roots: dict[int, _Node] = defaultdict(dict)
    skipped, names = len(name.encode()), cells[["name", "name_end"]].tolist()
    for row, value, (begin, end) in zip(rows, values, names, strict=True):
        _insert(roots[row], str(text[begin + skipped : end], errors="replace"), value)
    return {row: _assembled(root) for row, root in roots.items()}


def _scalar(number: float, text: memoryview) -> Any:
    if not math.isnan(number):
        return int(number) if number.is_integer() and abs(number) <= EXACT else number
    if math.copysign(1, number) < 0 and text:  # See `flatten.LITERAL`.
        return msgspec.Raw(bytes(text))
    return str(text, errors="replace")


def _insert(node: _Node, path: str, value: Any) -> None:
    for step in path.removesuffix("[]").split(".")[1:]:
        node = node.setdefault(step, {})
    if path.endswith("[]"):
        node.setdefault(_STRINGS, []).append(value)
    else:
        node[_OWN] = value


def _assembled(node: _Node) -> Any:
    if _OWN in node:
        return node[_OWN]
    strings = node.pop(_STRINGS, [])
    children = {key: _assembled(child) for key, child in node.items()}
    places = list(map(str, range(len(strings) + len(children))))
    if children.keys() <= set(places):
        unplaced = iter(strings)
        return [children[place] if place in children else next(unplaced) for place in places]
    return [*strings, *children.values()] if strings else children
