"""The tokeniser turns spans of text into hashed tokens, and tokens back into words."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features.text import disguises, scanner, spelling
from streamclf.features.text.folding import FOLDING, MAX_GROWTH, Chars, load_wanted, readable
from streamclf.features.text.scanner import SPAN_SCAN, TOKEN_SOURCE, TokenBuffers
from streamclf.jit import Bytes, Ints, StructArray

TEXT_BYTES = 4 << 20
"""The rest of a longer text is not read."""

Splitter = Callable[[Sequence[bytes]], Sequence[tuple[bytes, bytes]]]
"""This splits each text into lines of "name:value" and a body."""

_SPARE_TOKENS = 16
"""All the tokens of a word are written before the limit is looked at."""
_NUMBER_NAMES = {
    scanner.SHAPE: "<{length}-digit number>",
    scanner.PREFIX: "<{length}-digit number starting {word:.2}>",
    scanner.PRICE: "<{length}-digit price in {word:.1}>",
}
"""A token of these forms stands for many numbers."""
_LONGEST_NAME = 80
"""An explanation shows no more characters of a word than this."""
_NO_SPELLING = np.zeros(0, np.uint8)


def tokenise(
    text: Bytes, spans: StructArray, rows: int, style: int, spelled: Bytes = _NO_SPELLING
) -> tuple[Ints, NDArray[np.uint32]]:
    """Give `starts` and `tokens`, of which row `r` has `tokens[starts[r]:starts[r + 1]]`.

    The spans come by rising row. `style` is one of the scanner's. The tokens of a row that is
    marked in `spelled` end with its `spelling`, and the mark becomes how many of them that takes.
    """
    found = _scan(text, spans.copy(), rows, style, spelled, with_sources=False)
    return found.starts, found.tokens[: found.starts[-1]]


def token_names(text: Bytes, spans: StructArray, style: int) -> dict[int, str]:
    """Give what each token of the spans stands for."""
    spans, names = spans.copy(), {}
    spans["row"] = 0
    for index, span in enumerate(spans):
        found = _scan(text, spans[index : index + 1], 1, style, _NO_SPELLING, with_sources=True)
        tokens, firsts = np.unique(found.tokens[: found.starts[1]], return_index=True)
        for token, first in zip(tokens.tolist(), firsts.tolist(), strict=True):
            source = found.sources[first].item()
            names[token] = _name(found.chars, found.plain[first], span.headers, *source)
    return names


def split_spans(
    text: Bytes, spans: StructArray, splitters: Mapping[int, Splitter]
) -> tuple[Bytes, StructArray]:
    """Give a new text, in which each span has become two: its headers and its body.

    `splitters` go by the spans' `kind`. A span of any other kind is all body.
    """
    bounds = zip(spans["begin"].tolist(), spans["end"].tolist(), strict=True)
    pairs = [(b"", text[begin:end].tobytes()) for begin, end in bounds]
    kinds = spans["kind"].tolist()
    for kind, split in splitters.items():
        chosen = [index for index, own in enumerate(kinds) if own == kind]
        for index, pair in zip(chosen, split([pairs[at][1] for at in chosen]), strict=True):
            pairs[index] = pair
    parts = [part for pair in pairs for part in pair]
    halves, edges = spans.repeat(2), np.array([*accumulate(map(len, parts), initial=0)])
    halves["begin"], halves["end"] = edges[:-1], edges[1:]
    halves["headers"][::2] = True
    return np.frombuffer(bytearray().join(parts), np.uint8), halves


def _name(
    chars: Chars, plain: Chars, in_header: bool, form: int, begin: int, end: int, line: int
) -> str:
    if form == scanner.DISGUISE:
        return disguises.DISGUISES[begin]
    if form == scanner.READING:
        return readable(plain[:end])
    word = readable(chars[begin:end][:_LONGEST_NAME])
    if form in _NUMBER_NAMES:
        word = _NUMBER_NAMES[form].format(length=end - begin - (form == scanner.PRICE), word=word)
    if in_header:
        header = readable(chars[line:begin][:_LONGEST_NAME]).partition(":")[0]
        return f"{header}: {word}"
    return word


def _scan(
    text: Bytes, spans: StructArray, rows: int, style: int, spelled: Bytes, with_sources: bool
) -> TokenBuffers:
    """Run the scanner, after cutting `spans` to `TEXT_BYTES` in place."""
    lengths = np.minimum(spans["end"] - spans["begin"], TEXT_BYTES)
    spans["end"] = spans["begin"] + lengths
    # A folded character gives at most three tokens, with its share of the spelling.
    most = 3 * MAX_GROWTH * int(lengths.sum()) + _SPARE_TOKENS * len(spans)
    room = min(most, rows * limits.TOKENS) + _SPARE_TOKENS
    flags = 0 if style == scanner.PLAIN else scanner.IN_HEADER | scanner.IS_WORD
    found = TokenBuffers(
        starts=np.empty(rows + 1, np.int64),
        tokens=np.empty(room, np.uint32),
        chars=np.empty(MAX_GROWTH * int(lengths.max(initial=0)) + 1, np.uint32),
        sources=np.empty(room if with_sources else 0, TOKEN_SOURCE),
        plain=np.empty((room if with_sources else 1, disguises.LONGEST_READING), np.uint32),
        scan=np.empty(1, SPAN_SCAN),
        codes=np.empty(spelling.CODES, np.uint8),
        spelled=spelled,
        hash_bits=np.uint32(0xFFFFFFFF ^ flags),
    )
    row = found.starts[0] = 0
    while (row := scanner.scan(FOLDING, text, spans, int(style), found, row)) < rows:
        load_wanted(FOLDING)
    return found
