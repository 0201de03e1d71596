"""A spreadsheet's sheet, written out as CSV so that one reader serves both."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamclf.errors import UserError
from streamclf.files.names import listed
from streamclf.files.reading import Reading
from streamclf.files.source import Source

AS_WRITTEN = {"separator": ",", "quotes": True, "decimal": "."}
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
    for at, name in enumerate(visible):
        if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height:
            if others := visible[at + 1 :]:
                reading.note(f"is read from sheet {name!r}; set files.sheet for {listed(others)}")
            return sheet
    raise UserError(f"{reading.file} is empty")


def _spelled(value: Any) -> Any:
    """A sheet holds every number as a double, but shows 12 as 12."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    if isinstance(value, bool):
        return str(value).lower()
    return value
