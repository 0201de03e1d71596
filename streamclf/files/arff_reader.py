"""These are the readers of ARFF, dense and sparse, as Weka, MOA and OpenML write it."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from streamclf import limits
from streamclf.files.arff_header import QUOTED, ArffHeader, read_header, unquoted
from streamclf.files.chunk import Chunk
from streamclf.files.context import ReadContext
from streamclf.files.delimited.csv_reader import CsvReader
from streamclf.files.lines import marked_error
from streamclf.files.sparse_rows import Lines, layout_for, numbered_lines, rows_in_chunk
from streamclf.records.decode import from_objects
from streamclf.records.sparse import SparseRow

_FIRST_ROW = re.compile(rb"(?:\s*+%.*+)*+\s*+(\S?)")
_UNLIKE_CSV = re.compile(rb"""['"%?{\t]""")
_DENSE_ITEM = re.compile(
    rf"""(?<![^,\s])(?:(?P<quoted>{QUOTED})|\?(?=\s*+(?:,|$))|\{{[-+.\deE ]++\}}\s*+$|%.*+)|\t"""
)
"""This is a quoted value, or else a missing one, the row's weight, a comment or a tab."""
_ENTRY = rf"""\s*+(\d++)\s++({QUOTED}|[^\s,{{}}]++)\s*+,?+"""
_SPARSE_ENTRY = re.compile(_ENTRY)
_SPARSE_ROW = re.compile(rf"\{{((?:{_ENTRY})*+)\s*+\}}[\s,]*+(?:\{{.*\}})?\s*+(?:%.*)?")


def open_arff(blocks: Iterator[bytes], context: ReadContext) -> "CsvReader | SparseArffReader":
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


class SparseArffReader:
    """This reads rows such as `{3 0.5, 17 yes}`.

    A number that is absent is zero, and a nominal attribute that is absent has its first value.
    Numbers and attributes of two values are sparse features. The others are fields of each record.
    """

    unit = "line"

    def __init__(
        self, header: ArffHeader, names: list[str], blocks: Iterator[bytes], context: ReadContext
    ) -> None:
        self._names, self._attributes = names, header.attributes
        declared = set(context.matcher.fields.declared)
        self._defaults: dict[str, Any] = {
            name: 0 if attribute.numeric else next(iter(attribute.values), None)
            for name, attribute in zip(names, header.attributes, strict=True)
            if name in declared or not (attribute.numeric or len(attribute.values) == 2)
        }
        features = dict.fromkeys(name for name in names if name not in self._defaults)
        self._layout, blocks = layout_for(
            context.matcher,
            blocks,
            b"%",
            self._features_of,
            lambda _: features,
            features.__contains__,
        )
        self._blocks = numbered_lines(blocks, b"%", header.lines + 1)
        self._width = len(self._defaults) + len(self._layout.columns)
        self.columns: list[str] | None = [*self._defaults, *self._layout.columns]
        context.matcher.require_label(context.file, names)
        self._spellings = {
            name: attribute.values
            for name, attribute in zip(names, header.attributes, strict=True)
            if attribute.values and name in features
        }
        self._two_valued = [name for name in self._layout.columns if name in self._spellings]

    def chunks(self) -> Iterator[Chunk]:
        step = rows_in_chunk(self._width)
        for block in self._blocks:
            for first in range(0, len(block), step):
                yield self._chunk_of(block[first : first + step])

    def _chunk_of(self, lines: Lines) -> Chunk:
        records: list[dict[str, Any]] = []
        errors = {}
        for row, (_, line) in enumerate(lines):
            try:
                records.append(self._record_of(line))
            except ValueError as error:
                records.append({"": None})
                errors[row] = str(error)
        batch, numbers = from_objects(records), np.array([number for number, _ in lines])
        return Chunk.from_lines(batch.records, numbers, batch.errors | errors)

    def _record_of(self, line: bytes) -> dict[str, Any]:
        fields, features = self._parse(line)
        record = self._layout.record(features)
        for name in self._two_valued:  # As a column, it is what it would be in a dense file.
            if not math.isnan(record[name]):
                record[name] = self._spellings[name][int(record[name])]
        return record | self._defaults | fields

    def _features_of(self, line: bytes) -> SparseRow:
        return self._parse(line)[1]

    def _parse(self, line: bytes) -> tuple[dict[str, str | None], dict[str, float]]:
        """Give the fields and the sparse features that a line lists."""
        if fault := marked_error(line):
            raise ValueError(fault)
        if line.count(b" ") + line.count(b"\t") > 2 * limits.RECORD_ITEMS:
            raise ValueError(f"has more than {limits.RECORD_ITEMS} values")
        if not (row := _SPARSE_ROW.fullmatch(line.decode(errors="replace"))):
            raise ValueError("is not a list of indexes and values in braces")
        fields, features = {}, {}
        for index, value in _SPARSE_ENTRY.findall(row[1]):
            if (at := int(index[:18])) >= len(self._names):
                raise ValueError(f"has the index {at}, for {len(self._names)} attributes")
            name = self._names[at]
            if name in self._defaults:
                fields[name] = None if value == "?" else unquoted(value)
            else:
                features[name] = math.nan if value == "?" else self._number(at, unquoted(value))
        return fields, features

    def _number(self, at: int, value: str) -> float:
        attribute = self._attributes[at]
        try:
            return float(value) if attribute.numeric else attribute.values.index(value)
        except ValueError:
            raise ValueError(f"has a value that {attribute.name!r} does not allow") from None
