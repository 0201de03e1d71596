"""Texts and raw mails to hashed tokens, and tokens back to words."""

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features.text import words
from streamclf.features.text.letters import ALPHABET, GROWTH, load_wanted, readable
from streamclf.kernels import Bytes, Ints, Table, layout

SPAN = layout(key=np.uint64, begin=np.int32, end=np.int32, row=np.int32, mail=np.bool_)
"""One text of one record, by rising row. `key` is its field's; `mail` marks a raw message."""

_SLACK = 8  # A word's tokens are all written before the limit is looked at.


def tokenise(text: Bytes, spans: Table, rows: int, rich: bool) -> tuple[Ints, NDArray[np.uint32]]:
    """Row `r` has `tokens[starts[r]:starts[r + 1]]`; `rich` adds signs, numbers' shapes, domains."""
    sheet, _ = _scan(*_pieces(text, spans), rows, rich, traced=False)
    return sheet.starts, sheet.tokens[: sheet.starts[-1]]


def spell(text: Bytes, spans: Table, rich: bool) -> dict[int, str]:
    """What each token of the spans stands for."""
    text, pieces = _pieces(text, spans)
    pieces["row"] = 0
    spelled = {}
    for index, piece in enumerate(pieces):
        sheet, length = _scan(text, pieces[index : index + 1], 1, rich, traced=True)
        for token, place in zip(
            sheet.tokens[: sheet.starts[1]].tolist(), sheet.places, strict=False
        ):
            if token not in spelled:
                spelled[token] = _spelling(sheet.chars[:length], place, piece.headers)
    return spelled


def _spelling(chars: NDArray[np.uint32], place: np.record, header: bool) -> str:
    word = readable(chars[place.begin : place.end])
    if place.form in (words.SHAPE, words.PREFIX, words.PRICE):
        kept = {words.SHAPE: 0, words.PRICE: 1, words.PREFIX: 2}[place.form]
        word = word[:kept].ljust(len(word), "#")
    if header:
        name = readable(chars[place.line : place.begin][:80]).partition(":")[0]
        return f"{name}: {word}"
    return word


def _pieces(text: Bytes, spans: Table) -> tuple[Bytes, Table]:
    """The spans as plain texts, with each mail opened into its headers and its body."""
    if not spans["mail"].any():
        return text, spans.view(words.PIECE).copy()
    from streamclf.features.mail import read_all

    raw = [text[begin:end].tobytes() for begin, end in spans[["begin", "end"]].tolist()]
    mails = iter(read_all([raw[index] for index in np.flatnonzero(spans["mail"])]))
    parts: list[bytes] = []
    for data, is_mail in zip(raw, spans["mail"].tolist(), strict=True):
        parts += next(mails) if is_mail else (b"", data)
    lengths = np.fromiter(map(len, parts), np.int64, len(parts))
    pieces = np.repeat(spans, 2).view(words.PIECE)
    pieces["end"] = lengths.cumsum()
    pieces["begin"] = pieces["end"] - lengths
    pieces["headers"] = np.arange(len(pieces)) % 2 == 0
    return np.frombuffer(bytearray().join(parts), np.uint8), pieces


def _scan(
    text: Bytes, pieces: Table, rows: int, rich: bool, traced: bool
) -> tuple[words.Sheet, int]:
    lengths = pieces["end"] - pieces["begin"]
    room = min(2 * GROWTH * int(lengths.sum()), rows * limits.TOKENS) + _SLACK
    sheet = words.Sheet(
        np.empty(rows + 1, np.int64),
        np.empty(room, np.uint32),
        np.empty(GROWTH * int(lengths.max(initial=0)) + 1, np.uint32),
        np.empty(room if traced else 0, words.PLACE),
    )
    while (length := words.scan(ALPHABET, text, pieces, rich, sheet)) < 0:
        load_wanted(ALPHABET)
    return sheet, length
