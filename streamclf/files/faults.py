"""What can be wrong with the rows of delimited text."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamclf import limits
from streamclf.files.lines import FLAWS, TOO_LONG
from streamclf.files.reading import Reading
from streamclf.jit import Struct, StructArray

_SUSPICIOUS = 8  # So many separators seldom fall into rows by chance.
_STRAY = "line {row.line} has a stray quote; it and any others end at the next separator"
_DOUBTFUL = (
    "line {row.line} starts a quoted value whose lines look like rows; "
    "if they are, set files.quotes=false"
)
_TOTAL = re.compile(rb"\W*(grand )?totals?:?\"?\s*[,;|\t]", re.IGNORECASE)


@dataclass
class Faults:
    """Judges the `split.ROW` records of one file. `labels` are those of its first rows."""

    reading: Reading
    columns: Sequence[str]
    header: bytes
    separator: bytes
    labels: Collection[bytes]
    _remarked: set[str] = field(default_factory=set)
    _totals_line: int | None = None

    def errors(self, rows: StructArray, text: bytearray) -> dict[int, str]:
        """The rows to reject. What is only odd gets a note, the first time."""
        self._remark(_STRAY, rows[rows["stray"]])
        doubtful = rows[rows["doubtful"]]
        if self.labels:
            doubtful = doubtful[(doubtful["breaks"] + 1) * (len(self.columns) - 1) >= _SUSPICIOUS]
        self._remark(_DOUBTFUL, doubtful)
        if len(rows):
            self._totals_line = rows[-1].line if _TOTAL.match(text, rows[-1].begin) else None
        return self._misshapen(rows) | _flawed(rows, text)

    def conclude(self) -> None:
        if self._totals_line:
            self.reading.note(f"line {self._totals_line} looks like totals; if so, remove it")

    def mend(self, rows: StructArray, text: bytearray) -> bool:
        """Blank out what misled the splitter. True if `text` changed, and must be split again."""
        return self._blank_headers(rows, text) or self._blank_paired_quotes(rows, text)

    def _blank_headers(self, rows: StructArray, text: bytearray) -> bool:
        """Files that were joined end to end repeat their header."""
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
        """A stray quote that a later one happens to close makes one record of many rows."""
        mended = False
        for row in rows[rows["doubtful"]]:
            lines = [line.split(self.separator) for line in text[row.begin : row.end].splitlines()]
            if row.width != len(self.columns) or self._count_labels(lines) > 1:
                first_end = row.begin + len(self.separator.join(lines[0]))
                text[_opening_quote(text, row.begin, first_end)] = ord(" ")
                self._remark(_STRAY, [row])
                mended = True
        return mended

    def _count_labels(self, lines: list[list[bytearray]]) -> int:
        if not self.labels:
            return 0
        at = self.columns.index(self.reading.names.fields.label)
        return sum(bytes(line[at].strip(b' "')) in self.labels for line in lines)

    def _misshapen(self, rows: StructArray) -> dict[int, str]:
        width = len(self.columns)
        named = next((at for at in range(width, 0, -1) if self.columns[at - 1]), 0)
        least = 0 if self.reading.settings.pad_rows else named
        errors = {}
        for at in np.flatnonzero((rows["filled"] > width) | (rows["width"] < least)).tolist():
            _, _, line, breaks, values, *_ = rows[at].item()
            span = f"runs on to line {line + breaks} and " if breaks else ""
            plural = "" if values == 1 else "s"
            cure = "; files.pad_rows accepts that" if values < least else ""
            errors[at] = f"{span}has {values} value{plural} for {width} columns{cure}"
        return errors

    def _remark(self, remark: str, rows: StructArray | list[Struct]) -> None:
        if len(rows) and remark not in self._remarked:
            self._remarked.add(remark)
            self.reading.note(remark.format(row=rows[0]))


def _opening_quote(text: bytearray, begin: int, end: int) -> int:
    """Of the value that is still open at `end`: within it, quotes come only in pairs."""
    at = text.rindex(b'"', begin, end)
    while at > begin and text[at - 1] == text[at]:
        at = text.rindex(b'"', begin, at - 1)
    return at


def _flawed(rows: StructArray, text: bytearray) -> dict[int, str]:
    errors: dict[int, str] = {}
    end = rows[-1].end if len(rows) else 0
    for mark, reason in FLAWS.items():
        if text.find(mark, 0, end) >= 0:
            places = np.flatnonzero(np.frombuffer(text, np.uint8, end) == mark[0])
            errors |= dict.fromkeys(
                np.unique(np.searchsorted(rows["end"], places)).tolist(), reason
            )
    huge = np.flatnonzero(rows["end"] - rows["begin"] > limits.RECORD_BYTES)
    return errors | dict.fromkeys(huge.tolist(), FLAWS[TOO_LONG])
