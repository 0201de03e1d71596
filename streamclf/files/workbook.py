"""A spreadsheet's sheet is written out as CSV, so that one reader serves both."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamclf.errors import UserError
from streamclf.files import dry_run
from streamclf.files.column_names import format_names
from streamclf.files.context import ReadContext
from streamclf.files.delimited.header import SEARCHED_LINES
from streamclf.files.source import Source

CSV_SETTINGS = {"separator": ",", "quotes": True}
"""That CSV is read with these, whatever the user has set for other files."""
_BLOCK_ROWS = 4096
_SPARE_BYTES, _SWELLING = 400 << 20, 100
"""A workbook may take so much memory, and so many times its own size."""


def sheet_as_csv(source: Source, context: ReadContext) -> Iterator[bytes]:
    """Yield the sheet as blocks of whole lines."""
    _check_memory(source)
    try:
        rows = _choose_sheet(CalamineWorkbook.from_filelike(source.seekable()), context).iter_rows()
    except CalamineError as error:
        raise source.damaged(error) from None
    while block := list(islice(rows, _BLOCK_ROWS)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_csv_value, row) for row in block)
        yield text.getvalue().encode()


def _check_memory(source: Source) -> None:
    """The library makes every cell up to a stray one, and every copy of a repeated one."""
    most = _SPARE_BYTES + _SWELLING * source.seekable().seek(0, io.SEEK_END)
    if not dry_run.fits(source.seekable(), most, "workbook"):
        raise UserError(
            f"{source.name} would take over {most >> 20} MB, as when a sheet is mostly empty; "
            "delete the stray cells, or save it as CSV"
        )


def _choose_sheet(book: CalamineWorkbook, context: ReadContext) -> Any:
    """Take `files.sheet`, or the first that names a known field, or the first with content."""
    wanted = context.settings.sheet
    if wanted is not None:
        if wanted not in book.sheet_names:
            sheets = format_names(book.sheet_names)
            raise UserError(f"{context.file} has no sheet {wanted!r}; files.sheet may be {sheets}")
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
        known = any(context.matcher.count_known(map(str, row)) for row in top)
        if other.height and (known or not chosen):
            chosen, sheet = name, other
        if known:
            break
    if not chosen:
        raise UserError(f"{context.file} is empty")
    if others := [name for name in visible if name != chosen]:
        context.warn(f"is read from sheet {chosen!r}; set files.sheet for {format_names(others)}")
    return sheet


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
