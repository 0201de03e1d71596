"""This is the reader of sparse ARFF, whose rows are like `{3 0.5, 17 yes}`.

A number that is absent is zero, and a nominal attribute that is absent has its first value.
Numbers and attributes of two values are sparse features. The others are fields of each record.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from streamclf import limits
from streamclf.files.arff_header import ArffHeader
from streamclf.files.arff_scanner import ARFF_ENTRY, scan_rows, write_pairs
from streamclf.files.cells import column_cells, tiled
from streamclf.files.chunk import Chunk
from streamclf.files.context import ReadContext
from streamclf.files.libsvm_scanner import MALFORMED, TOO_MANY
from streamclf.files.lines import marked_error
from streamclf.files.sparse_rows import Lines, layout_for, numbered_lines, rows_in_chunk
from streamclf.jit import Bytes, StructArray, struct_dtype
from streamclf.records.batch import Cells, as_bytes, field_key
from streamclf.records.named_cells import running_starts, select_cells
from streamclf.records.sparse import SPARSE, SparseRow

_ATTRIBUTE = struct_dtype(
    numeric=np.bool_,
    is_feature=np.bool_,
    spellings=(np.uint64, 2),  # the hashes of a feature's two values, unless it is numeric
    place=np.int64,  # its cell in each record, or -1 if it is one of the pairs
)
_FAULTS = {
    MALFORMED: "is not a list of indexes and values in braces",
    TOO_MANY: f"has more than {limits.RECORD_ITEMS} values",
}
_ENTRY_BYTES = len("1 1")


class SparseArffReader:
    """This reader takes the blocks of whole lines under a header."""

    unit = "line"

    def __init__(
        self, header: ArffHeader, names: list[str], blocks: Iterator[bytes], context: ReadContext
    ) -> None:
        self._names, declared = names, set(context.matcher.fields.declared)
        self._attributes = table = np.zeros(len(names), _ATTRIBUTE)
        table["numeric"] = [attribute.numeric for attribute in header.attributes]
        two_valued = [at for at, each in enumerate(header.attributes) if len(each.values) == 2]
        for at in two_valued:
            table["spellings"][at] = list(map(field_key, header.attributes[at].values))
        table["is_feature"], table["is_feature"][two_valued] = table["numeric"], True
        table["is_feature"] &= [name not in declared for name in names]
        features = dict.fromkeys(names[at] for at in np.flatnonzero(table["is_feature"]))
        layout, blocks = layout_for(
            context.matcher,
            blocks,
            b"%",
            self._features_of,
            lambda _: features,
            features.__contains__,
        )
        self._blocks = numbered_lines(blocks, b"%", header.lines + 1)
        fields = dict.fromkeys(name for name in names if name not in features)
        self.columns: list[str] | None = [*fields, *layout.columns]
        context.matcher.require_label(context.file, names)
        self._lay_out([*layout.columns, SPARSE, *fields], header, context)

    def _lay_out(self, columns: list[str], header: ArffHeader, context: ReadContext) -> None:
        """Make the cells of a row that lists nothing, and the text that opens each chunk."""
        places = {name: place for place, name in enumerate(columns)}
        self._attributes["place"] = [places.get(name, -1) for name in self._names]
        self._pairs_place = places[SPARSE]
        self._templates, prefix = column_cells(columns, context.matcher.fields)
        self._templates["number"], text = math.nan, bytearray(prefix)
        for attribute, place in zip(header.attributes, self._attributes["place"], strict=True):
            if place >= 0:
                cell, first_value = self._templates[place], "".join(attribute.values[:1]).encode()
                cell.begin, cell.end = len(text), len(text) + len(first_value)
                cell.number = 0 if attribute.numeric else math.nan
                text += first_value
        spelled = [name.replace(" ", "_").encode()[: limits.NAME_BYTES] for name in self._names]
        self._name_bounds = len(text) + running_starts(np.array(list(map(len, spelled))))
        self._prefix = bytes(text) + b"".join(spelled)

    def chunks(self) -> Iterator[Chunk]:
        step = rows_in_chunk(len(self._templates))
        for block in self._blocks:
            for first in range(0, len(block), step):
                yield self._chunk_of(block[first : first + step])

    def _chunk_of(self, lines: Lines) -> Chunk:
        numbers, rows = zip(*lines, strict=True)
        text, entries, errors = self._scan(rows, self._prefix)
        attributes = self._attributes.take(entries["attribute"])
        table = tiled(self._templates, len(rows))

        # As a column, a value is what it would be in a dense file.
        own, of_columns = (each[attributes["place"] >= 0] for each in (entries, attributes))
        is_number, places = of_columns["numeric"] & of_columns["is_feature"], of_columns["place"]
        table["number"][own["row"], places] = np.where(is_number, own["number"], math.nan)
        table["begin"][own["row"], places] = own["begin"]
        table["end"][own["row"], places] = np.where(is_number, own["begin"], own["end"])

        pairs = entries.compress((attributes["place"] < 0) & (np.abs(entries["number"]) > 0))
        names = np.diff(self._name_bounds)[pairs["attribute"]]
        end, room = len(text), int((names + pairs["end"] - pairs["begin"] + len(":1 ")).sum())
        text = np.append(text, np.empty(room, np.uint8))
        write_pairs(text, end, pairs, self._name_bounds, table[:, self._pairs_place])

        present = ~np.isnan(table["number"]) | (table["begin"] < table["end"])
        present[list(errors)] = False
        records = Cells(np.arange(len(rows) + 1) * table.shape[1], table.ravel(), text)
        return Chunk.from_lines(select_cells(records, present.ravel()), np.array(numbers), errors)

    def _features_of(self, line: bytes) -> SparseRow:
        _, entries, errors = self._scan([line])
        if errors:
            raise ValueError(errors[0])
        features = entries[self._attributes["is_feature"][entries["attribute"]]]
        return {self._names[at]: value for at, value in features[["attribute", "number"]].tolist()}

    def _scan(
        self, lines: Sequence[bytes], prefix: bytes = b""
    ) -> tuple[Bytes, StructArray, dict[int, str]]:
        """Give the text, the entries and the errors by row. A feature's value is its `number`."""
        text = as_bytes(prefix + b"\n".join([*lines, b""]))
        bounds = len(prefix) + running_starts(np.array(list(map(len, lines))) + 1)
        room = min((len(text) - len(prefix)) // _ENTRY_BYTES, len(lines) * limits.RECORD_ITEMS)
        entries, faults = np.empty(room, ARFF_ENTRY), np.empty(len(lines), np.uint8)
        entries = entries[: scan_rows(text, bounds, entries, faults)]
        errors = {row: _FAULTS[faults[row]] for row in np.flatnonzero(faults).tolist()}
        errors |= {row: fault for row, line in enumerate(lines) if (fault := marked_error(line))}
        if (beyond := entries["attribute"] >= len(self._names)).any():
            for row, at in entries[beyond][["row", "attribute"]].tolist():
                errors.setdefault(row, f"has the index {at}, for {len(self._names)} attributes")
            entries = entries[~beyond]
        for row, at in self._read_features(entries)[["row", "attribute"]].tolist():
            errors.setdefault(row, f"has a value that {self._names[at]!r} does not allow")
        return text, entries, dict(sorted(errors.items()))

    def _read_features(self, entries: StructArray) -> StructArray:
        """Turn the values of two-valued features into 0 and 1. Give those that are not allowed."""
        attributes, numbers = self._attributes.take(entries["attribute"]), entries["number"]
        spelled = np.flatnonzero(attributes["is_feature"] & ~attributes["numeric"])
        matches = attributes["spellings"][spelled] == entries["hashed"][spelled, None]
        numbers[spelled] = np.where(matches.any(axis=1), matches.argmax(axis=1), math.nan)
        unread = entries.compress(attributes["is_feature"] & np.isnan(numbers))
        missing = list(map(field_key, ("", "nan", "NaN")))
        refused: StructArray = unread[~np.isin(unread["hashed"], missing)]
        return refused
