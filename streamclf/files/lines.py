"""Blocks of bytes in any encoding, as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from streamclf import limits
from streamclf.errors import UserError
from streamclf.files.reading import Reading

_CURE = "set files.encoding"
# UTF-8 uses neither byte, so they can mark the records that the readers must reject.
UNDECODABLE, TOO_LONG = b"\xff", b"\xfe"
FLAWS = {
    UNDECODABLE: f"has bytes that are not in the file's encoding; if many do, {_CURE}",
    TOO_LONG: f"is longer than {limits.RECORD_BYTES >> 20} MiB",
}
UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# One code page a script: a few accents cannot tell two Latin ones apart.
CODE_PAGES = ("cp1252", "cp1251", "cp932", "cp949", "gb18030")

_SAMPLE_BYTES = 1 << 13
_WIDE = re.compile(rb".?\0")  # How UTF-16 starts when it has no byte-order mark.
_NOT_PLAIN = re.compile(rb"\A.?\0|[\x80-\xff]")

codecs.register_error("streamclf-mark", lambda error: ("\udcff", error.end))


def as_utf8(blocks: Iterator[bytes], choices: Iterable[str], reading: Reading) -> Iterator[bytes]:
    """ASCII reads the same in all `choices`, so the first other text settles the encoding."""
    encoding = reading.settings.encoding
    for block in blocks:
        if not encoding and block.isascii() and not _WIDE.match(block):
            yield block
            continue
        if not encoding:
            encoding = _encoding(block, choices)
            if encoding not in UNICODE:
                reading.note(f"is not UTF-8, so it is read as {encoding}; if wrong, {_CURE}")
        try:
            for text in codecs.iterdecode(chain([block], blocks), encoding, "streamclf-mark"):
                yield text.replace("\ufeff", "").encode(errors="surrogateescape")
        except UnicodeError:
            raise UserError(f"{reading.file} is not in {encoding}; {_CURE}") from None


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
