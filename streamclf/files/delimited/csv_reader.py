"""This is the reader of CSV, TSV and their kin."""

from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.errors import UserError
from streamclf.files.cells import column_cells
from streamclf.files.chunk import CHUNK_CELLS, MIN_ROW_CELLS, Chunk
from streamclf.files.column_names import NO_HEADER
from streamclf.files.context import ReadContext
from streamclf.files.delimited.header import SEARCHED_LINES, CsvHeader, HeaderFinder
from streamclf.files.delimited.locale import Locale
from streamclf.files.delimited.row_checks import RowChecker
from streamclf.files.delimited.serial_dates import find_serial_dates, spell_serial_dates
from streamclf.files.delimited.splitter import CSV_ROW, PADDING, Dialect, SplitBuffers, split
from streamclf.files.lines import marked_error
from streamclf.files.source import BLOCK_BYTES
from streamclf.jit import StructArray
from streamclf.records.batch import CELL, Cells
from streamclf.records.named_cells import select_cells
from streamclf.records.numbers.decimal_mark import possible_thousands
from streamclf.records.numbers.plain import UNREAD, read_plain_numbers

_SAMPLE_LINES, _SAMPLE_VALUES = 2000, 10_000
"""The locale and the usual labels are inferred from no more of the file than this."""
_HEADER_BYTES = 2 * limits.RECORD_FIELDS * limits.NAME_BYTES  # More than any header takes.
_ROW_CELLS_WITH_ID = 64
"""A row with an id counts as so many: remembering it is slow, and large chunks would only wait."""


class _Split(NamedTuple):
    rows: StructArray
    records: Cells
    end: int  # where the rows end in the text
    lines: int  # how many they take
    has_unread: bool


class CsvReader:
    """This reader takes blocks of whole lines in UTF-8. Making one reads as far as the header.

    `above` counts the file's lines that come before the blocks.
    """

    def __init__(
        self, blocks: Iterator[bytes], context: ReadContext, unit: str = "line", above: int = 0
    ) -> None:
        self._context, self.unit = context, unit
        text, finder, header = self._find_header(blocks)
        raw = text.splitlines(keepends=True)[: header.end]
        written = b"".join(raw[header.begin :]).rstrip(b"\r\n")
        if fault := marked_error(written):
            raise UserError(f"the header of {context.file} {fault}")
        self._names = context.field_names(header.columns)
        self.columns: list[str] | None = self._names
        self._blocks = chain([text[sum(map(len, raw)) :]], blocks)
        self._line = above + header.end + 1
        least = _ROW_CELLS_WITH_ID if context.matcher.fields.id in self._names else MIN_ROW_CELLS
        self._max_rows = 2 * CHUNK_CELLS // max(len(self._names), least)
        self._templates, self._prefix = column_cells(self._names, context.matcher.fields)
        whole = (row for row in finder.rows_under(header) if len(row) >= len(self._names))
        sample = list(islice(whole, _SAMPLE_VALUES // max(len(self._names), 1)))
        self._locale = self._detect_locale(sample, header.separator)
        separator, point = ord(header.separator), ord(self._locale.decimal or ".")
        self._dialect = Dialect(separator, context.settings.quotes, len(self._names), point)
        self._serial_dates = find_serial_dates(self._names, sample, context)
        labels = self._sample_labels(sample, header)
        self._checker = RowChecker(context, self._names, written, header.separator.encode(), labels)

    def chunks(self) -> Iterator[Chunk]:
        """Read the rows under the header."""
        unread, tried = b"", 0
        for block in self._blocks:
            unread += block
            # A quote that stays open for long is not scanned again with every block.
            if tried < BLOCK_BYTES or len(unread) >= min(2 * tried, limits.RECORD_BYTES):
                give_up = tried >= limits.RECORD_BYTES
                unread = yield from self._complete_chunks(unread, final=give_up)
                tried = len(unread)
        yield from self._complete_chunks(unread, final=True)
        self._checker.finish()

    def _complete_chunks(self, text: bytes, final: bool) -> Generator[Chunk, None, bytes]:
        """Yield the records that are complete, and return the text of the one that is not."""
        while text:
            chunk, text = self._read_chunk(text, final)
            yield chunk
            if len(chunk) < self._max_rows:
                break
        return text

    def _find_header(self, blocks: Iterator[bytes]) -> tuple[bytes, HeaderFinder, CsvHeader]:
        """Return the text that was read to find the header, its finder, and the header."""
        settings, matcher = self._context.settings, self._context.matcher
        text, finder = b"", HeaderFinder([], settings)
        for block in blocks:
            text += block
            raw = text.splitlines(keepends=True)[: _SAMPLE_LINES + (settings.header_line or 0)]
            lines = [line[:_HEADER_BYTES].decode(errors="replace") for line in raw]
            finder = HeaderFinder(lines, settings)
            if header := finder.by_names(matcher):
                return text, finder, header
            # Rows may be trickling in, so wait only for a name that has to come.
            waiting = (matcher.need_label or matcher.learned) and not settings.columns
            enough = settings.header_line or (SEARCHED_LINES if waiting else 2)
            if len(raw) >= enough or len(text) > limits.RECORD_BYTES:
                break
        if not text.strip():
            raise UserError(f"{self._context.file} is empty")
        if len(finder.lines) < (settings.header_line or 0):
            raise UserError(f"{self._context.file} has fewer lines than files.header_line")
        return text, finder, finder.by_width()

    def _detect_locale(self, sample: list[list[str]], separator: str) -> Locale:
        """Go by the values that may be numbers or dates. Warn if they leave a point in doubt."""
        inferred = np.flatnonzero(self._templates["number"] == UNREAD).tolist()
        columns = {self._names[at]: [row[at].strip() for row in sample] for at in inferred}
        locale = Locale.detect(chain.from_iterable(columns.values()), self._context.settings)
        for name, column in () if locale.decimal else columns.items():
            if value := possible_thousands(column, separator):
                cure = "if its point marks thousands, set files.decimal to ,"
                self._context.warn(f"has {value} in column {name!r}, read as a fraction; {cure}")
                break
        return locale

    def _sample_labels(self, sample: list[list[str]], header: CsvHeader) -> set[bytes]:
        """Give the sample's labels, and warn if they show the top of the table to be amiss."""
        label = self._context.matcher.fields.label
        if label not in self._names:
            return set()
        at = self._names.index(label)
        labels = {row[at].strip() for row in sample if row[at - 1] != header.columns[at - 1]}
        if header.end and header.columns[at].strip() in labels:
            self._context.warn(f"has {label!r} as a label too; {NO_HEADER}")
        if twins := sorted(name for name in labels if name[-1:].isalnum() and f"{name}." in labels):
            self._context.warn(f"has {twins[0]!r} with a full stop too; they are one class")
        if _starts_with_units(sample, at):
            self._context.warn("starts with a row that has no class or number; if units, remove it")
        return {label.encode() for label in labels if label}

    def _read_chunk(self, block: bytes, final: bool) -> tuple[Chunk, bytes]:
        """Read one chunk from the start of `block`, and return it with the text that is left."""
        text = bytearray().join([self._prefix, block, PADDING.data])
        found = self._split(text, final)
        while self._checker.repair(found.rows, text):
            found = self._split(text, final)
        rows, records = found.rows, found.records
        self._line += found.lines
        if errors := self._checker.errors(rows, text):
            good = np.isin(np.arange(len(rows)), list(errors), invert=True)
            records = select_cells(records, np.repeat(good, np.diff(records.starts)))
        if found.has_unread:
            records = self._read_values(records)
        if self._serial_dates:
            records = spell_serial_dates(records, self._serial_dates)
        chunk = Chunk.from_lines(records, rows["line"], errors)
        return chunk, bytes(text[found.end : -len(PADDING)])

    def _split(self, original: bytearray, final: bool) -> _Split:
        # Quoted values are unescaped in place, and a repair needs them as they were.
        text = np.array(original) if b'"' in original else np.frombuffer(original, np.uint8)
        # A value takes two bytes at the least. Room that is never written costs nothing.
        most = min(len(text) // 2, self._max_rows)
        values = min(most * self._dialect.width, len(text) // 2)
        rows, starts, cells = buffers = SplitBuffers(
            np.empty(most, CSV_ROW), np.empty(most + 1, np.int64), np.empty(values, CELL)
        )
        begin, starts[0] = len(self._prefix), 0
        count, end, lines, has_unread = split(
            text, begin, final, self._dialect, self._templates, buffers
        )
        rows, starts = rows[:count], starts[: count + 1]
        if self.unit == "row":  # In a sheet, a line break inside a cell starts no row.
            rows["line"] -= np.cumsum(rows["breaks"]) - rows["breaks"]
            lines -= int(rows["breaks"].sum())
        rows["line"] += self._line
        return _Split(rows, Cells(starts, cells[: starts[-1]], text), end, lines, has_unread)

    def _read_values(self, records: Cells) -> Cells:
        """Parse the cells that are numbers or dates."""
        if not read_plain_numbers(records.cells, records.text, self._dialect.point):
            return records
        # Most files never get here, and so need not import Arrow.
        from streamclf.files.delimited.locale_parser import LocaleParser

        separator = chr(self._dialect.separator)
        return LocaleParser(self._context, separator, self._locale).parse(records)


def _starts_with_units(sample: list[list[str]], label: int) -> bool:
    """Say whether the first row has no number, and in place of a label what no other row has."""
    if len(sample) < 2 or any(row[label] == sample[0][label] for row in sample[1:]):
        return False
    has_numbers = (any(value[:1].isdigit() for value in row) for row in sample)
    return not next(has_numbers) and (not sample[0][label] or all(has_numbers))
