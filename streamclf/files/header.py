"""Where a table's header is: on the line that names the fields we are looking for."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from streamclf.config.files import FilesConfig
from streamclf.files.names import Names, fold

if TYPE_CHECKING:
    from _csv import Reader

SEARCHED_LINES = 30
_SEPARATORS = "\t;|,"


class Header(NamedTuple):
    columns: list[str]
    separator: str
    begin: int
    end: int
    """It is `lines[begin:end]`, and the data follow."""


@dataclass
class Head:
    """The first lines of a table."""

    lines: list[str]
    settings: FilesConfig

    def header_naming(self, names: Names) -> Header | None:
        """The line that, cut at some separator, has the most known names."""
        if self.settings.columns:
            return None
        headers = [
            self._header(line, separator)
            for line in self._candidates()
            for separator in self.settings.separator or _separators_in(self.lines[line])
        ]
        known = [names.recognised(header.columns) for header in headers]
        best = [header for header, count in zip(headers, known, strict=True) if count == max(known)]
        return max(best, key=self._fit) if any(known) else None

    def first_row(self) -> Header:
        """With no name to go by, the header is the first line that is as wide as most."""
        separator = self.settings.separator or self._sniff()
        rows = [self._header(line, separator) for line in self._candidates()]
        widths = Counter(len(row.columns) for row in rows if row.columns).most_common(1)
        if not widths:
            return Header([], separator, 0, 0)
        first = next(row for row in rows if len(row.columns) >= widths[0][0])
        given = list(self.settings.columns)
        if not given:
            return first
        if self.settings.header_line or list(map(fold, first.columns)) == list(map(fold, given)):
            return first._replace(columns=given)
        return Header(given, separator, 0, 0)

    def rows_under(self, header: Header) -> Iterator[list[str]]:
        with suppress(csv.Error):
            yield from self._reader(header.end, header.separator)

    def _candidates(self) -> range:
        if line := self.settings.header_line:
            return range(line - 1, min(line, len(self.lines)))
        return range(min(SEARCHED_LINES, len(self.lines)))

    def _fit(self, header: Header) -> tuple[int, int, int]:
        """Tells the header from a line such as "Status,final" in the title above it."""
        width = len(header.columns)
        agreeing = sum(len(row) == width for row in islice(self.rows_under(header), 20))
        return agreeing, -header.begin, width

    def _sniff(self) -> str:
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_SEPARATORS)
        sample = "\n".join(self.lines[line].strip("\r\n")[:500] for line in self._candidates())
        try:
            return sniffer.sniff(sample, _SEPARATORS).delimiter
        except csv.Error:
            return _separators_in(self.lines[0])[0]

    def _header(self, line: int, separator: str) -> Header:
        reader = self._reader(line, separator)
        try:
            return Header(next(reader), separator, line, line + reader.line_num)
        except csv.Error:
            return Header([], separator, line, line + 1)

    def _reader(self, line: int, separator: str) -> "Reader":
        quoting: Any = csv.QUOTE_MINIMAL if self.settings.quotes else csv.QUOTE_NONE
        lines = islice(self.lines, line, None)
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)


def _separators_in(line: str) -> str:
    return "".join(separator for separator in _SEPARATORS if separator in line) or ","
