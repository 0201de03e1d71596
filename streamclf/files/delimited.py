"""CSV, TSV and their kin."""

import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from streamclf import limits
from streamclf.errors import UserError
from streamclf.files.cells import column_cells, keep
from streamclf.files.chunk import Chunk
from streamclf.files.conventions import Conventions
from streamclf.files.header import SEARCHED_LINES, Head, Header
from streamclf.files.lines import FLAWS, TOO_LONG, flaw
from streamclf.files.numbers import UNREAD, read_numbers
from streamclf.files.reading import Reading
from streamclf.files.source import BLOCK_BYTES
from streamclf.files.split import PADDING, ROW, Dialect, Found, split
from streamclf.kernels import Table
from streamclf.records.batch import CELL, Cells

_SAMPLE_LINES, _SAMPLE_VALUES = 2000, 10_000


class Delimited:
    def __init__(self, blocks: Iterator[bytes], reading: Reading, unit: str = "line") -> None:
        """Reads as far as the header. Each of `blocks` is whole lines of UTF-8."""
        self._reading, self.unit = reading, unit
        text, head, header = self._find_header(blocks)
        raw = text.splitlines(keepends=True)[: header.end]
        if fault := flaw(b"".join(raw[header.begin :])):
            raise UserError(f"the header of {reading.file} {fault}")
        self._names = reading.names.adopt(reading.file, header.columns)
        self.columns: list[str] | None = self._names
        self._blocks = chain([text[sum(map(len, raw)) :]], blocks)
        self._header = b"".join(raw[header.begin :]).rstrip(b"\r\n")
        self._line = header.end + 1
        self._remarked: set[str] = set()
        self._dialect = Dialect(ord(header.separator), reading.settings.quotes, len(self._names))
        self._templates, self._prefix = column_cells(self._names, reading.names.fields)
        self._conventions = Conventions.of(self._sample(head, header), reading.settings)

    def chunks(self) -> Iterator[Chunk]:
        unread, tried = b"", 0
        for block in self._blocks:
            unread += self._without_headers(block)
            # A quote that stays open for long is not scanned again with every block.
            if tried < BLOCK_BYTES or len(unread) >= min(2 * tried, limits.RECORD_BYTES):
                chunk, unread = self._split(unread, final=tried >= limits.RECORD_BYTES)
                tried = len(unread)
                yield chunk
        if unread:
            yield self._split(unread, final=True)[0]

    def _find_header(self, blocks: Iterator[bytes]) -> tuple[bytes, Head, Header]:
        settings, names = self._reading.settings, self._reading.names
        text, head = b"", Head([], settings)
        for block in blocks:
            text += block
            raw = text.splitlines(keepends=True)[: _SAMPLE_LINES + (settings.header_line or 0)]
            head = Head([line.decode(errors="replace") for line in raw], settings)
            if header := head.header_naming(names):
                return text, head, header
            # Rows may be trickling in, so wait only for a name that has to come.
            waiting = (names.need_label or names.learned) and not settings.columns
            if len(raw) >= (settings.header_line or (SEARCHED_LINES if waiting else 2)):
                break
        if not text.strip():
            raise UserError(f"{self._reading.file} is empty")
        if len(head.lines) < (settings.header_line or 0):
            raise UserError(f"{self._reading.file} has fewer lines than files.header_line")
        return text, head, head.first_row()

    def _sample(self, head: Head, header: Header) -> Iterator[str]:
        unspelled = np.flatnonzero(self._templates["number"] == UNREAD).tolist()
        rows = (row for row in head.rows_under(header) if len(row) >= len(self._names))
        return islice((row[at].strip() for row in rows for at in unspelled), _SAMPLE_VALUES)

    def _without_headers(self, block: bytes) -> bytes:
        """Files that were joined end to end repeat their header."""
        if self._dialect.width < 2 or not self._header or self._header not in block:
            return block
        blank = b"\n" * self._header.count(b"\n") + b" "
        return re.sub(rb"(?<![^\r\n])%s(?=[\r\n])" % re.escape(self._header), blank, block)

    def _split(self, block: bytes, final: bool) -> tuple[Chunk, bytes]:
        """The records that are complete, and the text of the one that is not."""
        text = np.frombuffer(bytearray().join([self._prefix, block, PADDING.data]), np.uint8)
        lines = np.count_nonzero(text <= ord("\r"))
        values = min(lines * self._dialect.width, len(text) // 2)
        found = Found(np.empty(lines, ROW), np.zeros(lines + 1, np.int64), np.empty(values, CELL))
        begin = len(self._prefix)
        count, end, lines = split(text, begin, final, self._dialect, self._templates, found)
        rows, starts = found.rows[:count], found.starts[: count + 1]
        if self.unit == "row":
            rows["line"] -= np.cumsum(rows["breaks"]) - rows["breaks"]
            lines -= int(rows["breaks"].sum())
        rows["line"] += self._line
        self._line += lines
        self._remark_on(rows)
        errors = self._misshapen(rows) | _flawed(rows, block[: end - begin], begin)
        records = Cells(starts, found.cells[: starts[-1]], text)
        if errors:
            good = np.isin(np.arange(count), list(errors), invert=True)
            records = keep(records, np.repeat(good, np.diff(starts)))
        return Chunk.of(self._read_values(records), rows["line"], errors), block[end - begin :]

    def _read_values(self, records: Cells) -> Cells:
        if not read_numbers(records.cells, records.text, ord(self._conventions.decimal or ".")):
            return records
        from streamclf.files.spellings import Spellings  # Most files need none of its imports.

        separator = chr(self._dialect.separator)
        return Spellings(self._reading, separator, self._conventions).settle(records)

    def _misshapen(self, rows: Table) -> dict[int, str]:
        width = self._dialect.width
        named = max(at for at, name in enumerate(["first", *self._names]) if name)
        least = 0 if self._reading.settings.pad_rows else named
        errors = {}
        for at in np.flatnonzero((rows["filled"] > width) | (rows["width"] < least)).tolist():
            row = rows[at]
            span = f"runs on to line {row.line + row.breaks} and " if row.breaks else ""
            plural = "" if row.width == 1 else "s"
            cure = "; files.pad_rows accepts that" if row.width < least else ""
            errors[at] = f"{span}has {row.width} value{plural} for {width} columns{cure}"
        return errors

    def _remark_on(self, rows: Table) -> None:
        for flag, remark in _REMARKS.items():
            if rows[flag].any() and flag not in self._remarked:
                self._remarked.add(flag)
                row = rows[rows[flag].argmax()]
                self._reading.note(remark.format(line=row.line, last=row.line + row.breaks))


_REMARKS = {
    "stray": "line {line} has a stray quote; it and any others end at the next separator",
    "doubtful": "lines {line} to {last} are one quoted record, but each looks like a row; "
    "if they are, set files.quotes=false",
}


def _flawed(rows: Table, block: bytes, shift: int) -> dict[int, str]:
    errors = {}
    for mark, reason in FLAWS.items():
        if mark in block:
            places = np.flatnonzero(np.frombuffer(block, np.uint8) == mark[0]) + shift
            marked = np.unique(np.searchsorted(rows["begin"], places, "right") - 1)
            errors |= dict.fromkeys(marked.tolist(), reason)
    if len(block) > limits.RECORD_BYTES:
        sizes = np.diff(rows["begin"], append=len(block) + shift)
        errors |= dict.fromkeys(
            np.flatnonzero(sizes > limits.RECORD_BYTES).tolist(), FLAWS[TOO_LONG]
        )
    return errors
