"""CSV, TSV and their kin."""

from collections.abc import Generator, Iterator
from itertools import chain, islice

import numpy as np

from streamclf import limits
from streamclf.errors import UserError
from streamclf.files.cells import column_cells, keep
from streamclf.files.chunk import CHUNK_CELLS, Chunk
from streamclf.files.conventions import Conventions
from streamclf.files.faults import Faults
from streamclf.files.header import SEARCHED_LINES, Head, Header
from streamclf.files.lines import flaw
from streamclf.files.names import NO_HEADER
from streamclf.files.numbers import UNREAD, read_numbers
from streamclf.files.reading import Reading
from streamclf.files.source import BLOCK_BYTES
from streamclf.files.split import PADDING, ROW, Dialect, Found, split
from streamclf.jit import StructArray
from streamclf.records.batch import CELL, Cells

_SAMPLE_LINES, _SAMPLE_VALUES = 2000, 10_000
_WIDEST = 2 * limits.RECORD_FIELDS * limits.NAME_BYTES  # More than any header takes.


class Delimited:
    def __init__(self, blocks: Iterator[bytes], reading: Reading, unit: str = "line") -> None:
        """Reads as far as the header. Each of `blocks` is whole lines of UTF-8."""
        self._reading, self.unit = reading, unit
        text, head, header = self._find_header(blocks)
        raw = text.splitlines(keepends=True)[: header.end]
        written = b"".join(raw[header.begin :]).rstrip(b"\r\n")
        if fault := flaw(written):
            raise UserError(f"the header of {reading.file} {fault}")
        self._names = reading.adopt(header.columns)
        self.columns: list[str] | None = self._names
        self._blocks = chain([text[sum(map(len, raw)) :]], blocks)
        self._line = header.end + 1
        self._dialect = Dialect(ord(header.separator), reading.settings.quotes, len(self._names))
        self._most_rows = 2 * CHUNK_CELLS // max(len(self._names), 8)
        self._templates, self._prefix = column_cells(self._names, reading.names.fields)
        whole = (row for row in head.rows_under(header) if len(row) >= len(self._names))
        sample = list(islice(whole, _SAMPLE_VALUES // max(len(self._names), 1)))
        self._conventions = Conventions.of(self._values(sample), reading.settings)
        labels = self._labels(sample, header)
        self._faults = Faults(reading, self._names, written, header.separator.encode(), labels)

    def chunks(self) -> Iterator[Chunk]:
        unread, tried = b"", 0
        for block in self._blocks:
            unread += block
            # A quote that stays open for long is not scanned again with every block.
            if tried < BLOCK_BYTES or len(unread) >= min(2 * tried, limits.RECORD_BYTES):
                unread = yield from self._take(unread, final=tried >= limits.RECORD_BYTES)
                tried = len(unread)
        yield from self._take(unread, final=True)
        self._faults.conclude()

    def _take(self, text: bytes, final: bool) -> Generator[Chunk, None, bytes]:
        """The records that are complete. Returns the text of the one that is not."""
        while text:
            chunk, text = self._next(text, final)
            yield chunk
            if len(chunk) < self._most_rows:
                break
        return text

    def _find_header(self, blocks: Iterator[bytes]) -> tuple[bytes, Head, Header]:
        settings, names = self._reading.settings, self._reading.names
        text, head = b"", Head([], settings)
        for block in blocks:
            text += block
            raw = text.splitlines(keepends=True)[: _SAMPLE_LINES + (settings.header_line or 0)]
            head = Head([line[:_WIDEST].decode(errors="replace") for line in raw], settings)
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

    def _values(self, sample: list[list[str]]) -> Iterator[str]:
        """Those that may be numbers or dates."""
        unspelled = np.flatnonzero(self._templates["number"] == UNREAD).tolist()
        return (row[at].strip() for row in sample for at in unspelled)

    def _labels(self, sample: list[list[str]], header: Header) -> set[bytes]:
        """The sample's labels, with a note if they show the top of the table to be amiss."""
        label = self._reading.names.fields.label
        if label not in self._names:
            return set()
        at = self._names.index(label)
        labels = {row[at].strip() for row in sample if row[at - 1] != header.columns[at - 1]}
        if header.end and header.columns[at].strip() in labels:
            self._reading.note(f"has {label!r} as a label too; {NO_HEADER}")
        unlabelled = [row for row in sample if not row[at]]
        if labels and unlabelled == sample[:1] and not any(v[:1].isdigit() for v in sample[0]):
            self._reading.note("starts with a row that has no label or number; if units, remove it")
        return {label.encode() for label in labels if label}

    def _next(self, block: bytes, final: bool) -> tuple[Chunk, bytes]:
        text = bytearray().join([self._prefix, block, PADDING.data])
        rows, records, end, lines = self._split(text, final)
        while self._faults.mend(rows, text):
            rows, records, end, lines = self._split(text, final)
        self._line += lines
        if errors := self._faults.errors(rows, text):
            good = np.isin(np.arange(len(rows)), list(errors), invert=True)
            records = keep(records, np.repeat(good, np.diff(records.starts)))
        chunk = Chunk.of(self._read_values(records), rows["line"], errors)
        return chunk, bytes(text[end : -len(PADDING)])

    def _split(self, original: bytearray, final: bool) -> tuple[StructArray, Cells, int, int]:
        """Rows, their cells, where they end, and how many lines they take."""
        text = np.array(original)
        most = min(int(np.count_nonzero(text <= ord("\r"))), self._most_rows)
        values = min(most * self._dialect.width, len(text) // 2)
        found = Found(np.empty(most, ROW), np.zeros(most + 1, np.int64), np.empty(values, CELL))
        begin = len(self._prefix)
        count, end, lines = split(text, begin, final, self._dialect, self._templates, found)
        rows, starts = found.rows[:count], found.starts[: count + 1]
        if self.unit == "row":
            rows["line"] -= np.cumsum(rows["breaks"]) - rows["breaks"]
            lines -= int(rows["breaks"].sum())
        rows["line"] += self._line
        return rows, Cells(starts, found.cells[: starts[-1]], text), end, lines

    def _read_values(self, records: Cells) -> Cells:
        if not read_numbers(records.cells, records.text, ord(self._conventions.decimal or ".")):
            return records
        from streamclf.files.spellings import Spellings  # Most files need none of its imports.

        separator = chr(self._dialect.separator)
        return Spellings(self._reading, separator, self._conventions).settle(records)
