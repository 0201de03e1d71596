"""These functions turn blocks of bytes in any encoding into blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from streamclf import limits
from streamclf.errors import UserError
from streamclf.files.context import ReadContext

_CURE = "set files.encoding"
# UTF-8 uses neither byte, so they can mark the records that the readers must reject.
UNDECODABLE, TOO_LONG = b"\xff", b"\xfe"
MARK_ERRORS = {
    UNDECODABLE: f"has bytes that are not in the file's encoding; if many do, {_CURE}",
    TOO_LONG: f"is longer than {limits.RECORD_BYTES >> 20} MiB",
}
UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# One code page a script: a few accents cannot tell two Latin ones apart.
CODE_PAGES = ("cp1252", "cp1251", "cp932", "cp949", "gb18030")

_SAMPLE_BYTES = 1 << 13
"""The encoding is detected from this much, around the first byte that is not plain ASCII."""
_UTF16_START = re.compile(rb".?\0")  # How UTF-16 starts when it has no byte-order mark.
_NOT_PLAIN = re.compile(rb"\A.?\0|[\x80-\xff]")

# This surrogate becomes `UNDECODABLE` when the text is encoded with "surrogateescape".
codecs.register_error("streamclf-mark", lambda error: ("\udcff", error.end))


def as_utf8(
    blocks: Iterator[bytes], choices: Iterable[str], context: ReadContext
) -> Iterator[bytes]:
    """Transcode the blocks. ASCII reads alike in all `choices`, so the first other text decides."""
    encoding = context.settings.encoding
    for block in blocks:
        if not encoding and block.isascii() and not _UTF16_START.match(block):
            yield block
            continue
        if not encoding:
            encoding = _detect_encoding(block, choices)
            if encoding not in UNICODE:
                context.warn(f"is not UTF-8, so it is read as {encoding}; if wrong, {_CURE}")
        try:
            for text in codecs.iterdecode(chain([block], blocks), encoding, "streamclf-mark"):
                yield text.replace("\ufeff", "").encode(errors="surrogateescape")
        except UnicodeError:
            raise UserError(f"{context.file} is not in {encoding}; {_CURE}") from None


def _detect_encoding(block: bytes, choices: Iterable[str]) -> str:
    import chardet

    first = _NOT_PLAIN.search(block)
    begin = max(0, first.start() - _SAMPLE_BYTES // 2) if first else 0
    sample = block[begin : begin + _SAMPLE_BYTES]
    found = chardet.detect(
        sample, include_encodings=choices, no_match_encoding="utf-8", compat_names=False
    )
    return found["encoding"] or "utf-8"


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Recut blocks at line ends. A line past the limit is dropped, and leaves `TOO_LONG`."""
    pieces: list[bytes] = []
    size = 0
    for block in blocks:
        # A final carriage return waits, since its line feed may be in the next block.
        cut = block.rfind(b"\n") + 1
        cut = block.rfind(b"\r", cut, -1) + 1 or cut
        if size > limits.RECORD_BYTES:
            pieces = [TOO_LONG]
        if cut:
            yield b"".join([*pieces, memoryview(block)[:cut]])
            pieces, size = [], 0
        pieces.append(block[cut:])
        size += len(block) - cut
    if size:
        yield (TOO_LONG if size > limits.RECORD_BYTES else b"".join(pieces)) + b"\n"


def marked_error(record: bytes) -> str | None:
    """Say why a record that has a mark is rejected, or return None if it has none."""
    marks = (TOO_LONG, UNDECODABLE)
    return next((MARK_ERRORS[mark] for mark in marks if mark in record), None)
