"""The reader for each kind of file."""

from dataclasses import replace
from itertools import chain

from streamclf.errors import UserError
from streamclf.files.delimited import Delimited
from streamclf.files.jsontext import OPENING, SPREAD, JsonText
from streamclf.files.lines import CODE_PAGES, UNICODE, as_utf8, whole_lines
from streamclf.files.reading import Reader, Reading
from streamclf.files.source import Source

_JSON = {".json", ".jsonl", ".ndjson"}


def reader_of(source: Source, reading: Reading) -> Reader:
    """Reads as far as the header."""
    # Only those who use them pay for importing the libraries.
    if source.kind == "parquet":
        from streamclf.files.parquet import Parquet

        return Parquet(source, reading)
    if source.kind == "workbook":
        from streamclf.files.workbook import AS_WRITTEN, sheet_as_csv

        settings = reading.settings.model_copy(update=AS_WRITTEN)
        return Delimited(sheet_as_csv(source, reading), replace(reading, settings=settings), "row")
    return _text_reader(source, reading)


def _text_reader(source: Source, reading: Reading) -> Reader:
    json = not _JSON.isdisjoint(source.suffixes) or source.starts_with(b'{"')
    encodings = UNICODE if json else UNICODE + CODE_PAGES
    blocks = as_utf8(source.blocks(), encodings, reading)
    head = next(blocks, b"")
    if not head:
        raise UserError(f"{source.name} is empty")
    blocks = chain([head], blocks)
    if json or OPENING.match(head):
        return JsonText(blocks, spread=bool(SPREAD.match(head)))
    return Delimited(whole_lines(blocks), reading)
