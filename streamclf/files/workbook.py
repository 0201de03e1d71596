"""A spreadsheet's sheet is written out as CSV, so that one reader serves both."""

import io
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from streamclf.errors import UserError
from streamclf.files import sheets
from streamclf.files.capped_process import CappedProcess
from streamclf.files.column_names import format_names
from streamclf.files.context import ReadContext
from streamclf.files.delimited.header import SEARCHED_LINES
from streamclf.files.source import Source

CSV_SETTINGS = {"separator": ",", "quotes": True}
"""That CSV is read with these, whatever the user has set for other files."""
_SPARE_BYTES, _SWELLING = 400 << 20, 100
"""A workbook may take so much memory, and so many times its own size."""


def sheet_as_csv(source: Source, context: ReadContext) -> Iterator[bytes]:
    """Yield the sheet as blocks of whole lines."""
    # The library makes every cell up to a stray one, and every copy of a repeated one.
    file = source.seekable()
    most = _SPARE_BYTES + _SWELLING * file.seek(0, io.SEEK_END)
    process = source.enter_context(closing(CappedProcess(file, most)))

    def ask(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return process.call(function, file.fileno(), *arguments)
        except ValueError as error:
            raise source.damaged(error) from None
        except MemoryError:
            raise UserError(
                f"{source.name} would take over {most >> 20} MB, as when a sheet is mostly empty; "
                "delete the stray cells, or save it as CSV"
            ) from None

    name = _choose_sheet(ask, context)
    while block := ask(sheets.next_csv_block, name):
        yield block


def _choose_sheet(ask: Callable[..., Any], context: ReadContext) -> str:
    """Take `files.sheet`, or the first that names a known field, or the first with content."""
    wanted, is_visible = context.settings.sheet, ask(sheets.sheet_names)
    if wanted is not None:
        if wanted not in is_visible:
            names = format_names(list(is_visible))
            raise UserError(f"{context.file} has no sheet {wanted!r}; files.sheet may be {names}")
        return wanted
    visible: list[str] = [name for name in is_visible if is_visible[name]]
    chosen = None
    for name in visible:
        top = ask(sheets.top_rows, name, SEARCHED_LINES)
        known = any(map(context.matcher.count_known, top))
        if top and (known or not chosen):
            chosen = name
        if known:
            break
    if not chosen:
        raise UserError(f"{context.file} is empty")
    if others := [name for name in visible if name != chosen]:
        context.warn(f"is read from sheet {chosen!r}; set files.sheet for {format_names(others)}")
    return chosen
