"""This module picks the reader for a file, by its content."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Protocol

from streamclf.errors import UserError
from streamclf.files.arff_header import ARFF_START
from streamclf.files.arff_reader import open_arff
from streamclf.files.chunk import Chunk
from streamclf.files.context import ReadContext
from streamclf.files.delimited.csv_reader import CsvReader
from streamclf.files.json_reader import JSON_START, MULTILINE_START, JsonReader
from streamclf.files.libsvm_reader import LIBSVM_START, LibsvmReader
from streamclf.files.lines import CODE_PAGES, UNICODE, as_utf8, whole_lines
from streamclf.files.source import Source

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


class FormatReader(Protocol):
    """A reader turns one file of some format into chunks."""

    unit: str
    """The `line` of a record's origin counts these: "line" or "row"."""
    columns: list[str] | None
    """These are the fields of the header, or None if each record has its own."""

    def chunks(self) -> Iterator[Chunk]:
        """Read the records. A chunk may be empty."""


def open_reader(source: Source, context: ReadContext) -> FormatReader:
    """Make the file's reader, which reads as far as the header."""
    # Only those who use them pay for importing the libraries.
    if source.kind == "parquet":
        from streamclf.files.parquet_reader import ParquetReader

        return ParquetReader(source, context)
    if source.kind == "avro":
        from streamclf.files.avro_reader import AvroReader

        return AvroReader(source)
    if source.kind == "workbook":
        from streamclf.files.workbook import CSV_SETTINGS, sheet_as_csv

        settings = context.settings.model_copy(update=CSV_SETTINGS)
        return CsvReader(sheet_as_csv(source, context), replace(context, settings=settings), "row")
    return _text_reader(source, context)


def _text_reader(source: Source, context: ReadContext) -> FormatReader:
    is_json = not _JSON_SUFFIXES.isdisjoint(source.suffixes) or source.starts_with(b'{"')
    encodings = UNICODE if is_json else UNICODE + CODE_PAGES
    blocks = as_utf8(source.blocks(), encodings, context)
    head = next(blocks, b"")
    if not head:
        raise UserError(f"{source.name} is empty")
    blocks = chain([head], blocks)
    if is_json or JSON_START.match(head):
        return JsonReader(blocks, bool(MULTILINE_START.match(head)), context.unwraps)
    lines = whole_lines(blocks)
    if ARFF_START.match(head):
        return open_arff(lines, context)
    if not context.settings.columns and LIBSVM_START.match(head):
        return LibsvmReader(lines, context)
    return CsvReader(lines, context)
