"""This is the reader of Parquet."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamclf.files.cells import column_cells, select_cells
from streamclf.files.chunk import CHUNK_CELLS, MIN_ROW_CELLS, Chunk
from streamclf.files.context import ReadContext
from streamclf.files.source import BLOCK_BYTES, Source
from streamclf.records.batch import CELL, Cells, as_bytes
from streamclf.records.decode import from_json
from streamclf.records.numbers.digits import EXACT
from streamclf.records.numbers.plain import UNREAD, read_plain_numbers

_BATCH_BYTES = 4 * BLOCK_BYTES
"""A batch of rows takes about this much at most, by the sizes in the file's metadata."""

ArrowArray = Any  # pyarrow ships no types.


class ParquetReader:
    """This reader takes a Parquet file a batch of rows at a time."""

    unit = "row"

    def __init__(self, source: Source, context: ReadContext) -> None:
        self._source = source
        try:
            self._file = pq.ParquetFile(
                source.seekable(), buffer_size=BLOCK_BYTES, pre_buffer=False
            )
            empty = _flatten_structs(self._file.schema_arrow.empty_table())
        except (pa.ArrowException, OSError, ValueError) as error:
            raise source.damaged(error) from None
        self._names = context.field_names(empty.column_names)
        self.columns: list[str] | None = self._names
        self._templates, self._prefix = column_cells(self._names, context.matcher.fields)
        self._nested = any(pa.types.is_nested(kind) for kind in empty.schema.types)

    def chunks(self) -> Iterator[Chunk]:
        first = 1
        try:
            for batch in self._file.iter_batches(self._batch_rows(), use_threads=False):
                columns = [c.combine_chunks() for c in _flatten_structs(pa.table(batch)).columns]
                rows = np.arange(first, first + len(batch))
                first += len(batch)
                yield (
                    self._as_json(columns, rows) if self._nested else self._as_cells(columns, rows)
                )
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self._source.damaged(error) from None

    def _batch_rows(self) -> int:
        metadata = self._file.metadata
        size = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
        by_size = _BATCH_BYTES * metadata.num_rows // max(size, 1)
        return int(max(1, min(by_size, CHUNK_CELLS // max(len(self._names), MIN_ROW_CELLS))))

    def _as_cells(self, columns: list[ArrowArray], rows: Any) -> Chunk:
        """Lay flat columns out as cells, row by row."""
        cells = np.tile(self._templates.view(np.uint8), len(rows)).view(CELL).reshape(len(rows), -1)
        present = np.zeros(cells.shape, bool)
        texts, size = [self._prefix], len(self._prefix)
        for at, column in enumerate(columns):
            if not self._names[at]:
                continue
            numbers = _numbers(column) if self._templates[at].number == UNREAD else None
            if numbers is not None:
                cells["number"][:, at], present[:, at] = numbers, ~np.isnan(numbers)
                continue
            offsets, text = _strings(column)
            cells["begin"][:, at], cells["end"][:, at] = offsets[:-1] + size, offsets[1:] + size
            present[:, at] = np.diff(offsets) > 0
            texts.append(text)
            size += len(text)
        starts = np.arange(len(rows) + 1) * len(columns)
        records = Cells(starts, cells.ravel(), as_bytes(b"".join(texts)))
        if not present.all():
            records = select_cells(records, present.ravel())
        if read_plain_numbers(records.cells, records.text, ord(".")):
            records.cells["number"][records.cells["number"] == UNREAD] = np.nan
        return Chunk.from_lines(records, rows, {})

    def _as_json(self, columns: list[ArrowArray], rows: Any) -> Chunk:
        """Go by way of JSON, so that lists and maps flatten as they do there."""
        named = {name: column for name, column in zip(self._names, columns, strict=True) if name}
        objects = pa.table(named).to_pylist(maps_as_pydicts="lossy")
        encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode
        documents = list(map(encode, objects))
        batch = from_json(documents)
        return Chunk.from_lines(batch.records, rows, batch.errors, documents)


def _flatten_structs(table: Any) -> Any:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _numbers(column: ArrowArray) -> Any:
    """Give a column as doubles with NaN for null, or None if doubles would change a value."""
    whole = pa.types.is_integer(column.type)
    if not (whole or pa.types.is_float64(column.type)):
        return None
    numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return None if (np.abs(numbers) >= (EXACT if whole else np.inf)).any() else numbers


def _strings(column: ArrowArray) -> tuple[Any, bytes]:
    """Give the offsets and the text of a column's values, as a CSV file would spell them."""
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
    if pa.types.is_fixed_size_binary(column.type) or isinstance(column.type, pa.BaseExtensionType):
        values = column.to_pylist()
        column = pa.array([v and (v.hex() if isinstance(v, bytes) else str(v)) for v in values])
    if not (pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)):
        column = column.cast(pa.string())
    column = column.cast(pa.binary()).fill_null(b"")
    offsets = np.frombuffer(column.buffers()[1], np.int32)[column.offset :][: len(column) + 1]
    return offsets - offsets[0], column.buffers()[2][offsets[0] : offsets[-1]].to_pybytes()
