"""Numbers and dates as people write them, such as "1.234,50 €" and "31/01/2024"."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from streamclf.errors import UserError
from streamclf.files.cells import name_of
from streamclf.files.conventions import AMOUNT, YEAR_LAST, Conventions
from streamclf.files.numbers import UNREAD
from streamclf.files.reading import Reading
from streamclf.jit import Bytes, Floats, Ints, StructArray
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
_CURE = "set files.decimal to , or ."

Array = Any  # pyarrow ships no types.


class _Values(NamedTuple):
    """Some cells, by index, and their text."""

    at: Ints
    strings: Array

    def matching(self, pattern: str) -> "_Values":
        mask = _matches(self.strings, pattern)
        return _Values(self.at[mask], self.strings.filter(mask))


@dataclass
class Spellings:
    """Reads the cells that `read_numbers` left: amounts become numbers, and dates ISO dates."""

    reading: Reading
    separator: str
    conventions: Conventions

    def settle(self, records: Cells) -> Cells:
        cells = records.cells
        at = np.flatnonzero(cells["number"] == UNREAD)
        cells["number"][at] = np.nan
        unread = _Values(at, _strings(records.text, cells["begin"][at], cells["end"][at]))
        for column in _columns(records, unread.matching(_WITH_UNIT)):
            self.reading.note(f"has units in column {column!r}; remove them to have numbers")
        self._settle_amounts(cells, unread.matching(_DRESSED))
        return self._settle_dates(records, unread.matching(_DATE))

    def _settle_amounts(self, cells: StructArray, amounts: _Values) -> None:
        if len(amounts.at):
            numbers = self._numbers(amounts.strings)
            at = amounts.at[np.isfinite(numbers)]
            cells["number"][at], cells["end"][at] = (
                numbers[np.isfinite(numbers)],
                cells["begin"][at],
            )

    def _settle_dates(self, records: Cells, found: _Values) -> Cells:
        """The new spellings go at the end of the text."""
        if not len(found.at):
            return records
        if self.conventions.day_first is None:
            for column in _columns(records, found.matching(f"^(?:{YEAR_LAST})")):
                self._unsure_of_dates(column)
        _, offsets, spelled = self._dates(found.strings).buffers()
        bounds = np.frombuffer(offsets, np.int32, len(found.at) + 1) + len(records.text)
        records.cells["begin"][found.at], records.cells["end"][found.at] = bounds[:-1], bounds[1:]
        return records._replace(text=np.append(records.text, np.frombuffer(spelled, np.uint8)))

    def _numbers(self, values: Array) -> Floats:
        """NaN for what is not a number after all."""
        for pattern, replacement in _UNDRESS:
            if _matches(values, pattern).any():
                values = pc.replace_substring_regex(values, pattern, replacement)
        point, comma = (_matches(values, AMOUNT[mark]) for mark in ".,")
        has_comma = _matches(values, ",")
        if self.conventions.decimal == ",":
            self._check_points(point & comma & _matches(values, r"\."))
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

    def _check_points(self, ambiguous: Any) -> None:
        doubtful = self.conventions.mixed or self.separator == ","
        if doubtful and ambiguous.any() and not self.reading.settings.decimal:
            self.reading.note(f"has decimal commas, so 1.234 is read as 1234; if wrong, {_CURE}")

    def _check_commas(self, values: Array, ambiguous: Any, decimal: Any) -> None:
        if self.reading.settings.decimal:
            return
        if ambiguous.any() and self.separator != "," and not self.conventions.decimal:
            value = values.filter(ambiguous)[0]
            cause = f"the comma in {value} may mark decimals or thousands"
            raise UserError(f"{self.reading.file}: {cause}; {_CURE}")
        if decimal.any():
            self.reading.note(f"has some decimal commas, yet 1.234 is read with a point; {_CURE}")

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


def _columns(records: Cells, values: _Values) -> list[str]:
    _, first = np.unique(records.cells["key"][values.at], return_index=True)
    return [name_of(records, at) for at in values.at[first]]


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
    elif day_first is None:
        return day
    try:
        return parser.parse(day, dayfirst=day_first).date().isoformat()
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
