"""Numbers and dates as people write them, such as "1.234,50 €" and "31/01/2024"."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from streamclf.errors import UserError
from streamclf.files.conventions import AMOUNT, YEAR_LAST, Conventions
from streamclf.files.numbers import UNREAD
from streamclf.files.reading import Reading
from streamclf.kernels import Bytes, Floats, Ints
from streamclf.records.batch import Cells

_DRESSED = (
    "^[-+(\N{MINUS SIGN}$€£¥₹ ]*[\\d.,][-+\\d.,'\N{RIGHT SINGLE QUOTATION MARK} eE]*[)$€£¥₹% ]*$"
)
_UNDRESS = [
    (r"^\+| ?[$€£¥₹%] ?", ""),
    (r"^\((.+)\)$|^(.+)-$|^\x{2212}(.+)$", r"-\1\2\3"),
    (r"\x{2019}", "'"),
]
_CODE = r"^-?(?:\d{16,}|\d+[eE].*)$"
_WITH_UNIT = r"^-?\d+[.,]\d+ ?[\pL°/]{1,5}$"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAYS = [
    YEAR_LAST.replace(r"(\d\d?)", r"\d\d?"),
    r"\d\d\d\d[/.]\d\d?[/.]\d\d?",
    r"\d\d?\.\d\d?\.\d\d\d\d",
    rf"\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?",
    rf"{_MONTH} \d\d?,? \d\d\d\d",
]
_DATE = rf"^(?P<day>{'|'.join(_DAYS)})(?P<clock>(?:,? \d\d?:\d\d.*)?)$"

Array = Any  # pyarrow ships no types.


@dataclass
class Spellings:
    """Reads the cells that `read_numbers` left: amounts become numbers, and dates ISO dates."""

    reading: Reading
    separator: str
    conventions: Conventions

    def settle(self, records: Cells) -> Cells:
        cells, text = records.cells, records.text
        unread = np.flatnonzero(cells["number"] == UNREAD)
        cells["number"][unread] = np.nan
        values = _strings(text, cells["begin"][unread], cells["end"][unread])

        def matching(pattern: str) -> tuple[Ints, Array]:
            mask = pc.match_substring_regex(values, pattern)
            return unread[mask.to_numpy(zero_copy_only=False)], values.filter(mask)

        def column(at: int) -> str:
            return text[cells["name"][at] : cells["name_end"][at]].tobytes().decode()

        at, found = matching(_DRESSED)
        if len(at):
            numbers = self._numbers(found)
            at, numbers = at[np.isfinite(numbers)], numbers[np.isfinite(numbers)]
            cells["number"][at], cells["end"][at] = numbers, cells["begin"][at]
        at, _ = matching(_WITH_UNIT)
        for first in at[np.unique(cells["key"][at], return_index=True)[1]]:
            self.reading.note(
                f"has units in column {column(first)!r}; remove them to have it read as numbers"
            )
        at, found = matching(_DATE)
        if not len(at):
            return records
        if self.conventions.day_first is None:
            unsure = at[_matches(found, f"^(?:{YEAR_LAST})")]
            for first in unsure[np.unique(cells["key"][unsure], return_index=True)[1]]:
                self._unsure_of_dates(column(first))
        dates = self._dates(found)
        offsets = np.frombuffer(dates.buffers()[1], np.int32, len(dates) + 1) + len(text)
        cells["begin"][at], cells["end"][at] = offsets[:-1], offsets[1:]
        return records._replace(text=np.append(text, np.frombuffer(dates.buffers()[2], np.uint8)))

    def _numbers(self, values: Array) -> Floats:
        """NaN for what is not a number after all."""
        for pattern, replacement in _UNDRESS:
            if _matches(values, pattern).any():
                values = pc.replace_substring_regex(values, pattern, replacement)
        point, comma = (_matches(values, AMOUNT[mark]) for mark in ".,")
        has_comma = _matches(values, ",")
        if self.conventions.decimal == ",":
            point &= ~comma
        else:
            self._check_commas(values, point & comma & has_comma, comma & ~point & has_comma)
            comma &= ~point & has_comma
        numbers = np.full(len(values), np.nan)
        for mask, other in ((point, ","), (comma, ".")):
            mask &= ~_matches(values, _CODE)
            plain = pc.replace_substring_regex(values.filter(mask), f"[{other}' ]", "")
            numbers[mask] = pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy()
        return numbers

    def _check_commas(self, values: Array, ambiguous: Any, decimal: Any) -> None:
        if self.reading.settings.decimal:
            return
        cure = "set files.decimal to , or ."
        if ambiguous.any() and self.separator != "," and not self.conventions.decimal:
            value = values.filter(ambiguous)[0]
            cause = f"the comma in {value} may mark decimals or thousands"
            raise UserError(f"{self.reading.file}: {cause}; {cure}")
        if decimal.any():
            self.reading.note(f"has some decimal commas, yet 1.234 is read with a point; {cure}")

    def _unsure_of_dates(self, column: str) -> None:
        cause = f"has dates in column {column!r} that may start with the day or the month"
        cure = "set files.day_first to true or false"
        if column == self.reading.names.fields.time:
            raise UserError(f"{self.reading.file} {cause}; {cure}")
        self.reading.note(f"{cause}, so they stay as written; {cure}")

    def _dates(self, values: Array) -> Array:
        parts = pc.extract_regex(values, _DATE)
        days = _each(partial(_iso_day, day_first=self.conventions.day_first), parts.field("day"))
        return pc.binary_join_element_wise(days, _each(_iso_clock, parts.field("clock")), "")


def _strings(text: Bytes, begins: Ints, ends: Ints) -> Array:
    """Rising spans of `text`, with full-width digits and no-break spaces made plain."""
    offsets = np.column_stack([begins, ends]).ravel().astype(np.int32)
    spans = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))
    values = spans.take(np.arange(0, len(spans), 2))
    plain = pc.all(pc.string_is_ascii(values)).as_py()
    return values if plain else pc.utf8_normalize(values, "NFKC")


def _matches(values: Array, pattern: str) -> Any:
    return pc.match_substring_regex(values, pattern).to_numpy(zero_copy_only=False)


def _each(function: Callable[[str], str], values: Array) -> Array:
    """`function` of each value, called once for each that differs."""
    coded = values.dictionary_encode()
    return pa.array(map(function, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


@lru_cache(1 << 16)
def _iso_day(day: str, day_first: bool | None) -> str:
    if not re.fullmatch(YEAR_LAST, day):
        day_first = not day[:4].isdecimal()
    try:
        return (
            day if day_first is None else parser.parse(day, dayfirst=day_first).date().isoformat()
        )
    except ValueError:
        return day


@lru_cache(1 << 17)
def _iso_clock(clock: str) -> str:
    if not re.fullmatch(r",? \d:.*|.*(?i:[ap]m)|,.*", clock):
        return clock
    try:
        time = parser.parse(clock.lstrip(","), ignoretz=True).time()
    except (ValueError, OverflowError):
        return clock
    return " " + time.isoformat("auto" if clock.count(":") > 1 else "minutes")
