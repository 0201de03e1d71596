"""Sparse features become tokens: one for a name and a sign, repeated as often as its value says.

A value is rounded up, so a count stays a count and a TF-IDF weight counts once.
"""

import math
import re

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Bytes, Ints, StructArray, inline, int64, kernel
from streamclf.jit.hashing import SEED, digest, extend, mix
from streamclf.records.batch import field_key
from streamclf.records.numbers.digits import POINT, read_number
from streamclf.records.sparse import SPARSE

MAX_REPEATS = 16
"""A larger value counts as this, so that it cannot use up the tokens of its record."""

_SPACE, _COLON, _MINUS = b" :-"
_PAIR = re.compile(rb"[^\0- ]+")
_BODY = np.uint64(0x7FFF_FFFE)
"""A token keeps these bits of its hash. The others would mark it as a header's, and as a word."""

Tokens = NDArray[np.uint32]


class SparseTokens:
    """This reads the spans of the field `SPARSE`, which the tokeniser of texts must not see."""

    def __init__(self) -> None:
        self._key = field_key(SPARSE)

    def part(self, spans: StructArray) -> tuple[StructArray, StructArray | None]:
        """Give the spans of texts, and those of sparse features if there are any."""
        sparse = spans["key"] == self._key
        return (spans[~sparse], spans[sparse]) if np.count_nonzero(sparse) else (spans, None)

    def append(
        self, text: Bytes, spans: StructArray, starts: Ints, tokens: Tokens
    ) -> tuple[Ints, Tokens]:
        """Give `starts` and `tokens` as `tokenise` does, with the spans' after each row's own."""
        room = len(tokens) + int((spans["end"] - spans["begin"]).sum()) // 2
        new_starts = np.empty_like(starts)
        while True:
            out = np.empty(room, np.uint32)
            _append(text, spans, starts, tokens, new_starts, out)
            if new_starts[-1] <= room:
                return new_starts, out[: new_starts[-1]]
            room = new_starts[-1]

    def names(self, text: Bytes, spans: StructArray) -> dict[int, str]:
        """Give the feature that each token of the spans stands for."""
        found = [pair for s in spans for pair in _PAIR.finditer(text.data, s["begin"], s["end"])]
        found = found[: limits.TOKENS]
        pairs = np.zeros(len(found), spans.dtype)
        pairs["begin"], pairs["end"] = [p.start() for p in found], [p.end() for p in found]
        pairs["row"] = np.arange(len(found))
        no_texts = np.zeros(len(found) + 1, np.int64), np.empty(0, np.uint32)
        starts, tokens = self.append(text, pairs, *no_texts)
        return {
            int(tokens[starts[row]]): _name(found[row][0].decode(errors="replace"))
            for row in np.flatnonzero(np.diff(starts)).tolist()
        }


def _name(pair: str) -> str:
    name, colon, value = pair.rpartition(":")
    return (f"{name} < 0" if value.startswith("-") else name) if colon else pair


@inline
def _read_pair(text: Bytes, begin: int, end: int) -> tuple[int, np.uint64, int]:
    """Read "name:value", or a name whose value is 1. Give its end, its token and its repeats."""
    at, colon = begin, -1
    while at < end and text[at] > _SPACE:
        colon = at if text[at] == _COLON else colon
        at += 1
    if at == begin:
        return at, SEED, 0
    value = 1.0
    if colon >= 0:
        value = read_number(text, colon + 1, at, False, POINT) if colon + 1 < at else math.nan
    name = digest(SEED, text, begin, colon if colon >= 0 else at)
    token = mix(extend(name, _MINUS if value < 0 else _SPACE) + SEED) & _BODY
    return at, token, math.ceil(min(abs(value), MAX_REPEATS)) if abs(value) > 0 else 0


@kernel
def _append(
    text: Bytes, spans: StructArray, starts: Ints, tokens: Tokens, new_starts: Ints, out: Tokens
) -> None:
    """Fill `new_starts`, and as much of `out` as there is room for."""
    count, index = 0, 0
    new_starts[0] = 0
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            if count < len(out):
                out[count] = tokens[at]
            count += 1
        limit = new_starts[row] + limits.TOKENS
        while index < len(spans) and spans[index].row == row:
            begin, end = int64(spans[index].begin), int64(spans[index].end)
            while begin < end:
                pair_end, token, repeats = _read_pair(text, begin, end)
                for _ in range(min(repeats, limit - count)):
                    if count < len(out):
                        out[count] = token
                    count += 1
                begin = pair_end + 1
            index += 1
        new_starts[row + 1] = count
