"""Blocks of bytes in any encoding, as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from streamclf import limits

# UTF-8 uses neither byte, so they can mark the records that the readers must reject.
UNDECODABLE, TOO_LONG = b"\xff", b"\xfe"
FLAWS = {
    UNDECODABLE: "has bytes that are not in the file's encoding; if many do, set files.encoding",
    TOO_LONG: f"is longer than {limits.RECORD_BYTES >> 20} MB",
}
UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# One code page a script: a few accents cannot tell two Latin ones apart.
CODE_PAGES = ("cp1252", "cp1251", "cp932", "cp949", "gb18030")

_SAMPLE_BYTES = 1 << 13
_NOT_PLAIN = re.compile(rb"\A.?\0|[\x80-\xff]")

codecs.register_error("streamclf-mark", lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]


def as_utf8(
    blocks: Iterator[bytes],
    encoding: str | None,
    choices: Iterable[str],
    note: Callable[[str], None],
) -> Iterator[bytes]:
    """ASCII reads the same in all `choices`, so the first other text settles the encoding."""
    for block in blocks:
        if not encoding and block.isascii() and b"\0" not in block[:2]:  # As UTF-16 has.
            yield block
            continue
        if not encoding:
            encoding = _encoding(block, choices)
            if not encoding.lower().startswith("utf"):
                note(f"is not UTF-8, so it is read as {encoding}; if wrong, set files.encoding")
        texts = codecs.iterdecode(chain([block], blocks), encoding, errors="streamclf-mark")
        for text in texts:
            yield text.replace("\ufeff", "").encode(errors="surrogateescape")


def _encoding(block: bytes, choices: Iterable[str]) -> str:
    import chardet

    first = _NOT_PLAIN.search(block)
    begin = max(0, first.start() - _SAMPLE_BYTES // 2) if first else 0
    sample = block[begin : begin + _SAMPLE_BYTES]
    found = chardet.detect(
        sample, include_encodings=choices, no_match_encoding="utf-8", compat_names=False
    )
    return found["encoding"] or "utf-8"


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Each block ends with a line end. A line past the limit is dropped, and leaves its mark."""
    pieces: list[bytes] = []
    size = 0
    for block in blocks:
        # A final carriage return waits, since its line feed may be in the next block.
        cut = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
        if size > limits.RECORD_BYTES:
            pieces = [TOO_LONG]
        if cut:
            yield b"".join([*pieces, memoryview(block)[:cut]])
            pieces, size = [], 0
        pieces.append(block[cut:])
        size += len(block) - cut
    if size:
        yield (TOO_LONG if size > limits.RECORD_BYTES else b"".join(pieces)) + b"\n"


def flaw(record: bytes) -> str | None:
    """Why a marked record is rejected."""
    marks = (TOO_LONG, UNDECODABLE)
    return next((FLAWS[mark] for mark in marks if mark in record), None)
