"""This finds the messages in one file, by its content: an mbox, an `.emlx` or a bare message."""

import os
import re
import shutil
from collections.abc import Iterator
from typing import IO, Literal, NamedTuple

from streamclf.errors import UserError
from streamclf.records.compression import UNPACKERS, UNPACKING_ERRORS

HEAD_BYTES = 1 << 12
"""So much of a file tells what it holds."""
_START_BYTES = 1 << 16  # Nearly every message is smaller, and so is opened only once.
_BLOCK_BYTES = 1 << 20
_MAGICS = tuple(UNPACKERS)
_HEADER = rb"[A-Za-z][!-9;-~]{0,80}[ \t]{0,8}:"
_SEPARATOR = re.compile(
    rb"\nFrom (?:.{0,300} \d\d?:\d\d(?::\d\d)? .{0,12}\d{4}.{0,40}\n"
    rb"|(?:\S{0,300}|\S{1,300} +(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b.{0,60})[ \r]{0,2}\n(?=%b))"
    % _HEADER
)
"""An mbox line has a whole date, or a header after it. Prose that starts with "From" has not."""
_SEPARATOR_BYTES = 1024  # More than any match takes.
_EMLX = re.compile(rb"(\d{1,10}) *\r?\n(?=From |%b)" % _HEADER)
"""Apple Mail writes the length of a message before it, and a list of properties after it."""
_MESSAGE = re.compile(rb"\s*(?:>?From |%b)" % _HEADER)

Layout = Literal["mbox", "emlx", "message", "text", "binary"]


class Extent(NamedTuple):
    """An extent is the place of a message in an unpacked file."""

    file: str
    begin: int
    end: int
    start: bytes = b""
    """The file starts with these bytes, which need not be read again."""

    def read(self, most: int) -> bytes:
        end = min(self.begin + most, self.end)
        if end <= len(self.start):
            return self.start[self.begin : end]
        return _read(self.file, self.begin, end - self.begin)


def _read(file: str, begin: int, size: int) -> bytes:
    descriptor = os.open(file, os.O_RDONLY)  # A file object costs as much as the reading.
    try:
        return os.pread(descriptor, size, begin)
    finally:
        os.close(descriptor)


def layout_of(head: bytes) -> Layout:
    """Say what a file that starts with these bytes holds."""
    if _SEPARATOR.match(b"\n" + head):
        return "mbox"
    if _EMLX.match(head):
        return "emlx"
    if _MESSAGE.match(head):
        return "message"
    return "binary" if b"\0" in head or not head else "text"


def unpacked_head(file: str) -> bytes:
    """Give the start of a file's content, or nothing if it cannot be unpacked."""
    with open(file, "rb") as stream:
        try:
            return _unpacked(stream).read(HEAD_BYTES)
        except UNPACKING_ERRORS:
            return b""


def read_layout(file: str, spool: IO[bytes]) -> tuple[Layout, Extent]:
    """Give a file's layout and its whole content. What is compressed is appended to `spool`."""
    start = _read(file, 0, _START_BYTES)
    whole = Extent(
        file, 0, len(start) if len(start) < _START_BYTES else os.stat(file).st_size, start
    )
    if not start.startswith(_MAGICS):
        return layout_of(start[:HEAD_BYTES]), whole
    with open(file, "rb") as stream:
        try:
            content = _unpacked(stream)
            layout = layout_of(head := content.read(HEAD_BYTES))
            if layout == "binary":
                return layout, whole
            begin = spool.tell()
            spool.write(head)
            shutil.copyfileobj(content, spool)
        except UNPACKING_ERRORS as error:
            raise UserError(f"{file} cannot be read ({error}); save or copy it again") from None
    spool.flush()
    return layout, Extent(spool.name, begin, spool.tell())


def unwrap_emlx(whole: Extent) -> Extent:
    """Give the message of an `.emlx` file."""
    length = _EMLX.match(whole.read(HEAD_BYTES))
    assert length
    begin = whole.begin + length.end()
    return whole._replace(begin=begin, end=min(begin + int(length[1]), whole.end))


def split_mbox(whole: Extent) -> Iterator[Extent]:
    """Give the messages of an mbox, without their separating lines."""
    separators = _separators(whole)
    _, begin = next(separators)
    for end, following in separators:
        yield Extent(whole.file, begin, max(begin, end))
        begin = following
    blank_line = Extent(whole.file, whole.end - 2, whole.end).read(2) == b"\n\n"
    yield Extent(whole.file, begin, max(begin, whole.end - blank_line))


def _separators(whole: Extent) -> Iterator[tuple[int, int]]:
    """Give where each separator begins and ends, with the line feed before it."""
    last = b"\n"
    for at in range(whole.begin, whole.end, _BLOCK_BYTES):
        block = last + whole._replace(begin=at).read(_BLOCK_BYTES + _SEPARATOR_BYTES)
        for found in _SEPARATOR.finditer(block):
            if found.start() < _BLOCK_BYTES:
                yield at - 1 + found.start(), at - 1 + found.end()
        last = block[_BLOCK_BYTES : _BLOCK_BYTES + 1]


def _unpacked(stream: IO[bytes]) -> IO[bytes]:
    start = os.pread(stream.fileno(), max(map(len, _MAGICS)), 0)
    unpackers = (unpacker for magic, unpacker in UNPACKERS.items() if start.startswith(magic))
    return next((unpacker(stream) for unpacker in unpackers), stream)
