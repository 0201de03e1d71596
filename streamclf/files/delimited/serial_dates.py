"""A spreadsheet can save a date as its serial number: the days since the end of 1899."""

import re
from collections.abc import Sequence

import numpy as np

from streamclf.files.context import ReadContext
from streamclf.records.batch import Cells, field_key

_EPOCH = np.datetime64("1899-12-30", "s")
_PLAUSIBLE = 10_000, 80_000  # The years 1927 to 2119.
_RECENT = 32_874, 51_136  # The years 1990 to 2039.
_ENOUGH_VALUES = 5
"""With fewer, a column's range says nothing unless its name does too."""
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(?:date|datetime|datum|fecha|when)(?![a-z]))|[a-z]Date\b")
_NUMBER = re.compile(r"\d{5}(?:[.,]\d+)?")


def find_serial_dates(
    names: Sequence[str], sample: Sequence[Sequence[str]], context: ReadContext
) -> list[str]:
    """List the columns whose names and values both suggest serial dates. Warn of doubtful ones."""
    fields, found = context.matcher.fields, []
    for at, name in enumerate(names):
        if not name or (name in fields.declared and name != fields.time):
            continue
        written = (value for row in sample if (value := row[at].strip()))
        numbers = []
        for value in written:
            if not _NUMBER.fullmatch(value):
                break
            numbers.append(float(value.replace(",", ".")))
        else:
            if _DATE_NAME.search(name) and _all_within(numbers, _PLAUSIBLE):
                context.warn(f"has serial numbers in column {name!r}, which are read as dates")
                found.append(name)
            elif len(numbers) >= _ENOUGH_VALUES and _all_within(numbers, _RECENT):
                cure = "if they are dates, save them as such"
                context.warn(f"may have dates as serial numbers in column {name!r}; {cure}")
    return found


def _all_within(numbers: Sequence[float], bounds: tuple[int, int]) -> bool:
    return bool(numbers) and bounds[0] <= min(numbers) and max(numbers) <= bounds[1]


def spell_serial_dates(records: Cells, names: Sequence[str]) -> Cells:
    """Rewrite the numbers of these fields as ISO dates, which are appended to the text."""
    cells = records.cells
    keys = np.array(list(map(field_key, names)), np.uint64)
    in_range = (cells["number"] >= 1) & (cells["number"] <= _PLAUSIBLE[1])
    at = np.flatnonzero(np.isin(cells["key"], keys) & in_range)
    seconds = np.rint(cells["number"][at] * 86_400).astype(np.int64)
    dates = np.datetime_as_string(_EPOCH + seconds).astype("S19").view(np.uint8).reshape(-1, 19)
    dates[:, 10] = ord(" ")
    cells["begin"][at] = len(records.text) + 19 * np.arange(len(at))
    cells["end"][at] = cells["begin"][at] + np.where(seconds % 86_400, 19, 10)
    cells["number"][at] = np.nan
    return records._replace(text=np.append(records.text, dates))
