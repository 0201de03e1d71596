"""A spreadsheet's sheet, written out as CSV so that one reader serves both."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamclf.errors import UserError
from streamclf.files.header import SEARCHED_LINES
from streamclf.files.names import listed
from streamclf.files.reading import Reading
from streamclf.files.source import Source

AS_WRITTEN = {"separator": ",", "quotes": True}
_ROWS = 4096


def sheet_as_csv(source: Source, reading: Reading) -> Iterator[bytes]:
    """Blocks of whole lines."""
    try:
        rows = _sheet(CalamineWorkbook.from_filelike(source.seekable()), reading).iter_rows()
    except CalamineError as error:
        raise source.damaged(error) from None
    while block := list(islice(rows, _ROWS)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_spelled, row) for row in block)
        yield text.getvalue().encode()


def _sheet(book: CalamineWorkbook, reading: Reading) -> Any:
    """By default the first that names a known field, or else the first that is not empty."""
    wanted = reading.settings.sheet
    if wanted is not None:
        if wanted not in book.sheet_names:
            sheets = listed(book.sheet_names)
            raise UserError(f"{reading.file} has no sheet {wanted!r}; files.sheet may be {sheets}")
        return book.get_sheet_by_name(wanted, load_merged_cells=False)
    visible = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    chosen, sheet = None, None
    for name in visible:
        other = book.get_sheet_by_name(name, load_merged_cells=False)
        top = islice(other.iter_rows(), SEARCHED_LINES) if other.height else ()
        known = any(reading.names.recognised(map(str, row)) for row in top)
        if other.height and (known or not chosen):
            chosen, sheet = name, other
        if known:
            break
    if not chosen:
        raise UserError(f"{reading.file} is empty")
    if others := [name for name in visible if name != chosen]:
        reading.note(f"is read from sheet {chosen!r}; set files.sheet for {listed(others)}")
    return sheet


def _spelled(value: Any) -> Any:
    """A sheet holds every number as a double, but shows 12 as 12."""
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return int(value)
        # Beside texts with decimal commas, 1.234 would be taken for a thousand.
        return f"{value}0" if str(value)[-4:-3] == "." and abs(value) < 1000 else value
    if isinstance(value, bool):
        return str(value).lower()
    return value
