"""A workbook's sheets as rows and as CSV. This runs in a `CappedProcess`, one for each workbook."""

import csv
import io
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

_BLOCK_ROWS = 4096


def sheet_names(descriptor: int) -> dict[str, bool]:
    """Say of each sheet whether it is a visible one with cells."""
    return {
        each.name: each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        for each in _book(descriptor).sheets_metadata
    }


def top_rows(descriptor: int, name: str, count: int) -> list[list[str]]:
    return [list(map(str, row)) for row in islice(_rows(descriptor, name), count)]


def next_csv_block(descriptor: int, name: str) -> bytes:
    """Give the next whole lines of a sheet, or nothing at its end."""
    block, text = islice(_unread_rows(descriptor, name), _BLOCK_ROWS), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_value, row) for row in block)
    return text.getvalue().encode()


@cache
def _book(descriptor: int) -> CalamineWorkbook:
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        return CalamineWorkbook.from_filelike(file)


@lru_cache(maxsize=1)
def _sheet(descriptor: int, name: str) -> Any:
    return _book(descriptor).get_sheet_by_name(name, load_merged_cells=False)


def _rows(descriptor: int, name: str) -> Iterator[list[Any]]:
    sheet = _sheet(descriptor, name)
    return iter(sheet.iter_rows() if sheet.height else ())


_unread_rows = cache(_rows)


def _csv_value(value: Any) -> Any:
    """Spell a cell as the sheet shows it: every number is a double there, but 12 is 12."""
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return int(value)
        # Beside texts with decimal commas, 1.234 would be taken for a thousand.
        return f"{value}0" if str(value)[-4:-3] == "." and abs(value) < 1000 else value
    if isinstance(value, bool):
        return str(value).lower()
    return value
