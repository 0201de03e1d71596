"""Texts and raw mails to hashed tokens, and tokens back to words."""

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features.text import words
from streamclf.features.text.letters import ALPHABET, GROWTH, Chars, load_wanted, readable
from streamclf.jit import Bytes, Ints, StructArray, struct_dtype

SPAN = struct_dtype(key=np.uint64, begin=np.int32, end=np.int32, row=np.int32, mail=np.bool_)
"""One text of one record, by rising row. `key` is its field's; `mail` marks a raw message."""

TEXT_BYTES = 4 << 20
"""The rest of a longer text is not read."""

_SLACK = 8  # A word's tokens are all written before the limit is looked at.
_SHOWN = {words.SHAPE: 0, words.PRICE: 1, words.PREFIX: 2}  # The rest of the number is masked.
_SPELLED = 80


def tokenise(
    text: Bytes, spans: StructArray, rows: int, rich: bool
) -> tuple[Ints, NDArray[np.uint32]]:
    """Row `r` has `tokens[starts[r]:starts[r + 1]]`. Unless `rich`, they are plain words."""
    sheet = _scan(*_pieces(text, spans), rows, rich, traced=False)
    return sheet.starts, sheet.tokens[: sheet.starts[-1]]


def spell(text: Bytes, spans: StructArray, rich: bool) -> dict[int, str]:
    """What each token of the spans stands for."""
    text, pieces = _pieces(text, spans)
    pieces["row"] = 0
    spelled = {}
    for index, piece in enumerate(pieces):
        sheet = _scan(text, pieces[index : index + 1], 1, rich, traced=True)
        tokens, firsts = np.unique(sheet.tokens[: sheet.starts[1]], return_index=True)
        for token, place in zip(tokens.tolist(), sheet.places[firsts].tolist(), strict=True):
            spelled[token] = _spelling(sheet.chars, piece.headers, *place)
    return spelled


def _spelling(chars: Chars, header: bool, form: int, begin: int, end: int, line: int) -> str:
    word = readable(chars[begin:end][:_SPELLED])
    if form in _SHOWN:
        word = word[: _SHOWN[form]].ljust(len(word), "#")
    if header:
        name = readable(chars[line:begin][:_SPELLED]).partition(":")[0]
        return f"{name}: {word}"
    return word


def _pieces(text: Bytes, spans: StructArray) -> tuple[Bytes, StructArray]:
    """The spans as plain texts, with each mail opened into its headers and its body."""
    if not spans["mail"].any():
        return text, spans.view(words.PIECE).copy()
    from streamclf.mail.parsing import read_all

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


def _scan(text: Bytes, pieces: StructArray, rows: int, rich: bool, traced: bool) -> words.Sheet:
    lengths = np.minimum(pieces["end"] - pieces["begin"], TEXT_BYTES)
    pieces["end"] = pieces["begin"] + lengths
    # A folded character gives at most two tokens.
    room = min(2 * GROWTH * int(lengths.sum()), rows * limits.TOKENS) + _SLACK
    sheet = words.Sheet(
        np.empty(rows + 1, np.int64),
        np.empty(room, np.uint32),
        np.empty(GROWTH * int(lengths.max(initial=0)) + 1, np.uint32),
        np.empty(room if traced else 0, words.PLACE),
    )
    while not words.scan(ALPHABET, text, pieces, rich, sheet):
        load_wanted(ALPHABET)
    return sheet
