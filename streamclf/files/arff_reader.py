"""This opens ARFF as Weka, MOA and OpenML write it. Dense rows are read as CSV."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from streamclf import limits
from streamclf.files.arff_header import QUOTED, read_header, unquoted
from streamclf.files.context import ReadContext
from streamclf.files.delimited.csv_reader import CsvReader
from streamclf.files.sparse_arff_reader import SparseArffReader

_FIRST_ROW = re.compile(rb"(?:\s*+%.*+)*+\s*+(\S?)")
_UNLIKE_CSV = re.compile(rb"""['"%?{\t]""")
_DENSE_ITEM = re.compile(
    rf"""(?<![^,\s])(?:(?P<quoted>{QUOTED})|\?(?=\s*+(?:,|$))|\{{[-+.\deE ]++\}}\s*+$|%.*+)|\t"""
)
"""This is a quoted value, or else a missing one, the row's weight, a comment or a tab."""


def open_arff(blocks: Iterator[bytes], context: ReadContext) -> CsvReader | SparseArffReader:
    """Make a reader for blocks of whole lines. The first row says whether they are sparse."""
    header = read_header(blocks, context.file)
    names = [attribute.name for attribute in header.attributes]
    label = header.label_index(context.matcher.fields)
    if label is not None and names[label] not in context.matcher.learned:
        names[label] = context.matcher.fields.label
    head = header.rest
    while not (start := _first_character(head)) and len(head) < limits.RECORD_BYTES:
        if (block := next(blocks, None)) is None:
            break
        head += block
    rows = chain([head], blocks)
    if start == b"{":
        return SparseArffReader(header, names, rows, context)
    as_csv = {"columns": tuple(names), "header_line": None, "separator": ",", "quotes": True}
    settings = context.settings.model_copy(update=as_csv | {"decimal": "."})
    return CsvReader(map(_as_csv, rows), replace(context, settings=settings), above=header.lines)


def _first_character(text: bytes) -> bytes:
    return _FIRST_ROW.match(text)[1]  # type: ignore[index]


def _as_csv(block: bytes) -> bytes:
    """Rewrite dense rows as CSV, line for line."""
    if not _UNLIKE_CSV.search(block):
        return block
    lines = (line.decode(errors="surrogateescape") for line in block.splitlines())
    text = "".join(_DENSE_ITEM.sub(_csv_value, line) + "\n" for line in lines)
    return text.encode(errors="surrogateescape")


def _csv_value(item: re.Match[str]) -> str:
    if item["quoted"]:
        return '"' + unquoted(item["quoted"]).replace('"', '""') + '"'
    return "," if item[0] == "\t" and "," not in item.string else ""
