"""These checks find the rows of delimited text to reject, to repair or to warn of."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamclf import limits
from streamclf.files.context import ReadContext
from streamclf.files.lines import MARK_ERRORS, TOO_LONG
from streamclf.jit import Struct, StructArray

_SUSPICIOUS_SEPARATORS = 8  # So many separators seldom fall into rows by chance.
_STRAY_WARNING = "line {row.line} has a stray quote; it and any others end at the next separator"
_DOUBTFUL_WARNING = (
    "line {row.line} starts a quoted value whose lines look like rows; "
    "if they are, set files.quotes=false"
)
_TOTAL = re.compile(rb"\W*(grand )?totals?:?\"?\s*[,;|\t]", re.IGNORECASE)


@dataclass
class RowChecker:
    """A checker examines the `CSV_ROW` records of one file."""

    context: ReadContext
    columns: Sequence[str]
    header: bytes
    """This is the header as it is written."""
    separator: bytes
    labels: Collection[bytes]
    """The file's first rows have these labels."""
    _warned: set[str] = field(default_factory=set)
    _totals_line: int | None = None
    """This is the line of the latest row, if that looks like a row of totals."""

    def errors(self, rows: StructArray, text: bytearray) -> dict[int, str]:
        """Give the reason for each row to reject. What is only odd gets a warning, once."""
        self._warn_once(_STRAY_WARNING, rows[rows["stray"]])
        doubtful = rows[rows["doubtful"]]
        if self.labels:
            doubtful = doubtful[
                (doubtful["breaks"] + 1) * (len(self.columns) - 1) >= _SUSPICIOUS_SEPARATORS
            ]
        self._warn_once(_DOUBTFUL_WARNING, doubtful)
        if len(rows):
            self._totals_line = rows[-1].line if _TOTAL.match(text, rows[-1].begin) else None
        return self._width_errors(rows) | _marked_errors(rows, text)

    def finish(self) -> None:
        """Warn if the file has ended with a row of totals."""
        if self._totals_line:
            self.context.warn(f"line {self._totals_line} looks like totals; if so, remove it")

    def repair(self, rows: StructArray, text: bytearray) -> bool:
        """Blank out what misled the splitter. Return True if `text` must be split again."""
        return self._blank_headers(rows, text) or self._blank_paired_quotes(rows, text)

    def _blank_headers(self, rows: StructArray, text: bytearray) -> bool:
        """Blank out copies of the header, which files have that were joined end to end."""
        if len(self.columns) < 2 or not self.header:
            return False
        begins = rows["begin"][rows["end"] - rows["begin"] == len(self.header)]
        for at, byte in enumerate(self.header):
            begins = begins[np.frombuffer(text, np.uint8)[begins + at] == byte]
            if not len(begins):
                return False
        for begin in begins.tolist():
            text[begin : begin + len(self.header)] = re.sub(rb"[^\r\n]", b" ", self.header)
        return True

    def _blank_paired_quotes(self, rows: StructArray, text: bytearray) -> bool:
        """Blank out a stray quote that a later one happens to close, making one record of many."""
        repaired = False
        for row in rows[rows["doubtful"]]:
            lines = [line.split(self.separator) for line in text[row.begin : row.end].splitlines()]
            if row.width != len(self.columns) or self._count_labels(lines) > 1:
                first_end = row.begin + len(self.separator.join(lines[0]))
                text[_opening_quote(text, row.begin, first_end)] = ord(" ")
                self._warn_once(_STRAY_WARNING, [row])
                repaired = True
        return repaired

    def _count_labels(self, lines: list[list[bytearray]]) -> int:
        """Count the lines that have a known label in the label's column."""
        if not self.labels:
            return 0
        at = self.columns.index(self.context.matcher.fields.label)
        return sum(bytes(line[at].strip(b' "')) in self.labels for line in lines)

    def _width_errors(self, rows: StructArray) -> dict[int, str]:
        """Reject the rows with too many values or too few. Nameless last columns may be absent."""
        width = len(self.columns)
        named = next((at for at in range(width, 0, -1) if self.columns[at - 1]), 0)
        least = 0 if self.context.settings.pad_rows else named
        errors = {}
        for at in np.flatnonzero((rows["filled"] > width) | (rows["width"] < least)).tolist():
            _, _, line, breaks, values, *_ = rows[at].item()
            span = f"runs on to line {line + breaks} and " if breaks else ""
            plural = "" if values == 1 else "s"
            cure = "; files.pad_rows accepts that" if values < least else ""
            errors[at] = f"{span}has {values} value{plural} for {width} columns{cure}"
        return errors

    def _warn_once(self, warning: str, rows: StructArray | list[Struct]) -> None:
        if len(rows) and warning not in self._warned:
            self._warned.add(warning)
            self.context.warn(warning.format(row=rows[0]))


def _opening_quote(text: bytearray, begin: int, end: int) -> int:
    """Find the quote of the value that is open at `end`. Within it, quotes come only in pairs."""
    at = text.rindex(b'"', begin, end)
    while at > begin and text[at - 1] == text[at]:
        at = text.rindex(b'"', begin, at - 1)
    return at


def _marked_errors(rows: StructArray, text: bytearray) -> dict[int, str]:
    """Reject the rows that are too long, or that have a mark from `lines`."""
    errors: dict[int, str] = {}
    end = rows[-1].end if len(rows) else 0
    for mark, reason in MARK_ERRORS.items():
        if text.find(mark, 0, end) >= 0:
            places = np.flatnonzero(np.frombuffer(text, np.uint8, end) == mark[0])
            errors |= dict.fromkeys(
                np.unique(np.searchsorted(rows["end"], places)).tolist(), reason
            )
    huge = np.flatnonzero(rows["end"] - rows["begin"] > limits.RECORD_BYTES)
    return errors | dict.fromkeys(huge.tolist(), MARK_ERRORS[TOO_LONG])
