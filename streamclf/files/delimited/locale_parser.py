"""This module reads amounts and dates as people write them: "1.234,50 €" and "31/01/2024"."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from streamclf.errors import UserError
from streamclf.files.context import ReadContext
from streamclf.files.delimited.locale import YEAR_LAST, Locale
from streamclf.jit import Bytes, Ints, StructArray
from streamclf.records.batch import Cells, name_of
from streamclf.records.numbers.localized import (
    AMOUNT,
    Amounts,
    ArrowArray,
    matches,
    parse_amounts,
    selected,
)
from streamclf.records.numbers.plain import UNREAD

_WITH_SUFFIX, _WITH_UNIT = (rf"^-?\d+[.,]\d+ ?{sign}{{1,5}}$" for sign in (r"\D", r"[\pL°/]"))
"""The second takes milliseconds to compile, each time, so it gets only what passes the first."""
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


class _CellTexts(NamedTuple):
    """These are the indexes of some cells, and their texts."""

    at: Ints
    strings: ArrowArray

    def matching(self, pattern: str) -> "_CellTexts":
        if not len(self.at):
            return self
        mask = matches(self.strings, pattern)
        return _CellTexts(self.at[mask], selected(self.strings, mask))


@dataclass
class LocaleParser:
    """This parser takes what is not a plain number: amounts become numbers, and dates ISO dates."""

    context: ReadContext
    separator: str
    locale: Locale

    def parse(self, records: Cells) -> Cells:
        """Resolve every `UNREAD` cell in place. The result may have a longer text."""
        cells = records.cells
        at = np.flatnonzero(cells["number"] == UNREAD)
        cells["number"][at] = np.nan
        unread = _CellTexts(at, _arrow_strings(records.text, cells["begin"][at], cells["end"][at]))
        for column in _column_names(records, unread.matching(_WITH_SUFFIX).matching(_WITH_UNIT)):
            self.context.warn(f"has units in column {column!r}; remove them to have numbers")
        self._parse_amounts(cells, unread.matching(AMOUNT))
        return self._rewrite_dates(records, unread.matching(_DATE))

    def _parse_amounts(self, cells: StructArray, candidates: _CellTexts) -> None:
        if not len(candidates.at):
            return
        amounts = parse_amounts(candidates.strings, self.locale.decimal or ".")
        if not self.context.settings.decimal:
            self._check_decimal_mark(amounts)
        parsed = np.isfinite(amounts.numbers)
        at = candidates.at[parsed]
        cells["number"][at] = amounts.numbers[parsed]
        cells["end"][at] = cells["begin"][at]

    def _check_decimal_mark(self, amounts: Amounts) -> None:
        """Warn, or stop, if the mark that was inferred may have misread a value."""
        if self.locale.decimal == ",":
            if amounts.ambiguous and (self.locale.mixed_marks or self.separator == ","):
                self.context.warn(
                    f"has decimal commas, so 1.234 is read as 1234; if wrong, {_CURE}"
                )
        elif amounts.ambiguous and self.separator != "," and not self.locale.decimal:
            cause = f"the comma in {amounts.ambiguous} may mark decimals or thousands"
            raise UserError(f"{self.context.file}: {cause}; {_CURE}")
        if amounts.stray_commas:
            self.context.warn(f"has some decimal commas, yet 1.234 is read with a point; {_CURE}")

    def _rewrite_dates(self, records: Cells, dates: _CellTexts) -> Cells:
        """Append the dates to the text in ISO form, and point their cells there."""
        if not len(dates.at):
            return records
        if self.locale.day_first is None:
            for column in _column_names(records, dates.matching(f"^(?:{YEAR_LAST})")):
                self._report_ambiguous_dates(column)
        _, offsets, text = self._iso_dates(dates.strings).buffers()
        bounds = np.frombuffer(offsets, np.int32, len(dates.at) + 1) + len(records.text)
        records.cells["begin"][dates.at], records.cells["end"][dates.at] = bounds[:-1], bounds[1:]
        return records._replace(text=np.append(records.text, np.frombuffer(text, np.uint8)))

    def _report_ambiguous_dates(self, column: str) -> None:
        cause = f"has dates in column {column!r} that may start with the day or the month"
        cure = "set files.day_first to true or false"
        if column == self.context.matcher.fields.time:
            raise UserError(f"{self.context.file} {cause}; {cure}")
        self.context.warn(f"{cause}, so they stay as written; {cure}")

    def _iso_dates(self, values: ArrowArray) -> ArrowArray:
        parts = pc.extract_regex(values, _DATE)
        days = _map_distinct(partial(_iso_day, day_first=self.locale.day_first), parts.field("day"))
        return pc.binary_join_element_wise(
            days, _map_distinct(_iso_clock, parts.field("clock")), ""
        )


def _column_names(records: Cells, values: _CellTexts) -> list[str]:
    """Name each column in which one of `values` lies."""
    _, first = np.unique(records.cells["key"][values.at], return_index=True)
    return [name_of(records, at) for at in values.at[first]]


def _arrow_strings(text: Bytes, begins: Ints, ends: Ints) -> ArrowArray:
    """Gather rising spans of `text`, with full-width digits and no-break spaces made plain."""
    offsets = np.column_stack([begins, ends]).ravel().astype(np.int32)
    spans = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))
    values = selected(spans, np.arange(len(spans)) % 2 == 0)
    plain = pc.all(pc.string_is_ascii(values)).as_py()
    return values if plain else pc.utf8_normalize(values, "NFKC")


def _map_distinct(function: Callable[[str], str], values: ArrowArray) -> ArrowArray:
    """Apply `function` to each value, calling it once for each that differs."""
    coded = values.dictionary_encode()
    return pa.array(map(function, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


@lru_cache(1 << 16)
def _iso_day(day: str, day_first: bool | None) -> str:
    """Rewrite a date as YYYY-MM-DD, unless it is ambiguous or impossible."""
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
    """Rewrite a time of day with two-digit hours on the 24-hour clock, unless it has them."""
    if not re.fullmatch(r",? \d:.*|.*(?i:[ap]m)|,.*", clock):
        return clock
    try:
        time = parser.parse(clock.lstrip(","), ignoretz=True).time()
    except (ValueError, OverflowError):
        return clock
    return " " + time.isoformat("auto" if clock.count(":") > 1 else "minutes")
