"""A table's header is on the line that names the known fields, which may be under a title."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from streamclf.config.files import FilesConfig
from streamclf.files.column_names import FieldMatcher, fold_name

if TYPE_CHECKING:
    from _csv import Reader

SEARCHED_LINES = 30
"""The header is looked for in this many lines."""
_SEPARATORS = "\t;|,"
"""A tie goes to the earliest, since a comma is the likeliest to occur inside a value."""
_FIT_ROWS = 20
"""A candidate header is compared with this many rows under it."""
_SNIFFED_CHARACTERS = 500
"""The sniffer is slow, so it sees only this much of a line."""


class CsvHeader(NamedTuple):
    """The header is `lines[begin:end]`, cut at `separator`, and the data follow it."""

    columns: list[str]
    separator: str
    begin: int
    end: int


@dataclass
class HeaderFinder:
    """The finder looks for the header and the separator in the first lines of a table."""

    lines: list[str]
    settings: FilesConfig

    def by_names(self, matcher: FieldMatcher) -> CsvHeader | None:
        """Find the line that, cut at some separator, has the most known names."""
        if self.settings.columns:
            return None
        headers = [
            self._parse_line(line, separator)
            for line in self._candidate_lines()
            for separator in self.settings.separator or _separators_in(self.lines[line])
        ]
        known = [matcher.count_known(header.columns) for header in headers]
        best = [header for header, count in zip(headers, known, strict=True) if count == max(known)]
        return max(best, key=self._fit) if any(known) else None

    def by_width(self) -> CsvHeader:
        """Take the first line that is as wide as most, for want of a name to go by."""
        separator = self.settings.separator or self._sniff_separator()
        rows = [self._parse_line(line, separator) for line in self._candidate_lines()]
        widths = Counter(len(row.columns) for row in rows if row.columns).most_common(1)
        if not widths:
            return CsvHeader([], separator, 0, 0)
        first = next(row for row in rows if len(row.columns) >= widths[0][0])
        given = list(self.settings.columns)
        if not given:
            return first
        if self.settings.header_line or list(map(fold_name, first.columns)) == list(
            map(fold_name, given)
        ):
            return first._replace(columns=given)
        return CsvHeader(given, separator, 0, 0)

    def rows_under(self, header: CsvHeader) -> Iterator[list[str]]:
        """Parse the lines that follow `header`, as far as they are well formed."""
        with suppress(csv.Error):
            yield from self._reader(header.end, header.separator)

    def _candidate_lines(self) -> range:
        if line := self.settings.header_line:
            return range(line - 1, min(line, len(self.lines)))
        return range(min(SEARCHED_LINES, len(self.lines)))

    def _fit(self, header: CsvHeader) -> tuple[int, int, int]:
        """Rank a candidate, to tell the header from a line such as "Status,final" above it."""
        width = len(header.columns)
        agreeing = sum(len(row) == width for row in islice(self.rows_under(header), _FIT_ROWS))
        return agreeing, -header.begin, width

    def _sniff_separator(self) -> str:
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_SEPARATORS)
        lines = (self.lines[line].strip("\r\n") for line in self._candidate_lines())
        sample = "\n".join(line[:_SNIFFED_CHARACTERS] for line in lines)
        try:
            return sniffer.sniff(sample, _SEPARATORS).delimiter
        except csv.Error:
            return _separators_in(self.lines[0])[0]

    def _parse_line(self, line: int, separator: str) -> CsvHeader:
        reader = self._reader(line, separator)
        try:
            return CsvHeader(next(reader), separator, line, line + reader.line_num)
        except csv.Error:
            return CsvHeader([], separator, line, line + 1)

    def _reader(self, line: int, separator: str) -> "Reader":
        quoting: Any = csv.QUOTE_MINIMAL if self.settings.quotes else csv.QUOTE_NONE
        lines = islice(self.lines, line, None)
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)


def _separators_in(line: str) -> str:
    return "".join(separator for separator in _SEPARATORS if separator in line) or ","
