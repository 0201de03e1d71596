"""This is the reader of Parquet."""

from collections.abc import Iterator
from contextlib import closing
from itertools import compress, pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streamclf import limits
from streamclf.files.capped_process import CappedProcess
from streamclf.files.cells import column_cells, tiled
from streamclf.files.chunk import CHUNK_CELLS, MIN_ROW_CELLS, Chunk
from streamclf.files.context import ReadContext
from streamclf.files.parquet_file import open_parquet, read_through, row_groups
from streamclf.files.payloads import FlatRecords
from streamclf.files.source import BLOCK_BYTES, Source
from streamclf.jit import Ints
from streamclf.records.arrow_columns import (
    ArrowArray,
    as_objects,
    flatten_structs,
    numbers_of,
    row_sizes,
    strings_of,
)
from streamclf.records.batch import Cells, as_bytes
from streamclf.records.decode import from_json
from streamclf.records.named_cells import select_cells
from streamclf.records.numbers.plain import UNREAD, read_plain_numbers

_BATCH_BYTES = 4 * BLOCK_BYTES
"""A batch of rows takes about this much at most."""
_SAFE_VALUES, _SAFE_BYTES, _USUAL_PACKING = 1 << 23, 1 << 27, 50
"""A group's column with more values, or more bytes that pack better, may have them in one row."""
_READING_BYTES = 500 << 20
_TOO_LARGE = f"larger than {limits.RECORD_BYTES >> 20} MiB"
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


class ParquetReader:
    """This reader takes a Parquet file a batch of rows at a time."""

    unit = "row"

    def __init__(self, source: Source, context: ReadContext) -> None:
        self._source, self._fields = source, context.matcher.fields
        try:
            self._file = open_parquet(source.seekable())
            empty = flatten_structs(self._file.schema_arrow.empty_table())
            self._batch_rows = _batch_rows(self._file.metadata)
            _check_memory(source, self._file.metadata, self._batch_rows)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise source.damaged(error) from None
        self._names = context.field_names(empty.column_names)
        self.columns: list[str] | None = self._names
        self._templates, self._prefix = column_cells(self._names, self._fields)
        self._nested = [pa.types.is_nested(kind) for kind in empty.schema.types]

    def chunks(self) -> Iterator[Chunk]:
        first = 1
        try:
            for batch in self._file.iter_batches(self._batch_rows, use_threads=False):
                columns = [c.combine_chunks() for c in flatten_structs(pa.table(batch)).columns]
                varying = (c for c in columns if not pa.types.is_primitive(c.type))
                sizes = sum(map(row_sizes, varying), np.zeros(len(batch), np.int64))
                for begin, end in pairwise(_cuts(sizes)):
                    rows = np.arange(first + begin, first + end)
                    if sizes[begin] > limits.RECORD_BYTES:
                        yield Chunk.from_lines(from_json([None]).records, rows, {0: _TOO_LARGE})
                    else:
                        yield self._chunk([column[begin:end] for column in columns], rows)
                first += len(batch)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self._source.damaged(error) from None

    def _chunk(self, columns: list[ArrowArray], rows: Ints) -> Chunk:
        """Lists and maps join the other columns by way of JSON, and flatten as they do there."""
        records = self._as_cells(columns, rows)
        if not any(self._nested):
            return Chunk.from_lines(records, rows, {})
        flat = FlatRecords(records, self._fields)
        named = compress(zip(self._names, columns, strict=True), self._nested)
        nested = [(name, as_objects(column)) for name, column in named if name]
        documents = [
            _encode(flat[row] | {name: values[row] for name, values in nested})
            for row in range(len(rows))
        ]
        batch = from_json(documents)
        return Chunk.from_lines(batch.records, rows, batch.errors, documents)

    def _as_cells(self, columns: list[ArrowArray], rows: Ints) -> Cells:
        """Lay flat columns out as cells, row by row."""
        cells = tiled(self._templates, len(rows))
        present = np.zeros(cells.shape, bool)
        texts, size = [self._prefix], len(self._prefix)
        for at, column in enumerate(columns):
            if self._nested[at] or not self._names[at]:
                continue
            numbers = numbers_of(column) if self._templates[at].number == UNREAD else None
            if numbers is not None:
                cells["number"][:, at], present[:, at] = numbers, ~np.isnan(numbers)
                continue
            offsets, text = strings_of(column)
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
        return records


def _batch_rows(metadata: Any) -> int:
    """Give the number of rows to read at a time, which the heaviest row group decides."""
    rows = CHUNK_CELLS // MIN_ROW_CELLS
    for group, columns in row_groups(metadata):
        values = max(1, sum(column.num_values for column in columns))
        if values > limits.RECORD_ITEMS * group.num_rows + _BATCH_BYTES:
            raise ValueError(f"its rows have over {limits.RECORD_ITEMS} values each")
        by_size = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
        rows = min(rows, by_size, CHUNK_CELLS * group.num_rows // values)
    return max(1, rows)


def _check_memory(source: Source, metadata: Any, batch_rows: int) -> None:
    """The metadata has only totals, and the library decodes a row whole, however long."""
    is_doubtful = any(
        column.num_values - group.num_rows > _SAFE_VALUES
        or column.total_uncompressed_size
        > _SAFE_BYTES + _USUAL_PACKING * column.total_compressed_size
        for group, columns in row_groups(metadata)
        for column in columns
    )
    if not is_doubtful:
        return
    with closing(CappedProcess(file := source.seekable(), _READING_BYTES)) as process:
        try:
            process.call(read_through, file.fileno(), batch_rows)
        except MemoryError:
            raise ValueError(f"some of its rows take over {_READING_BYTES >> 20} MB") from None


def _cuts(sizes: Ints) -> list[int]:
    """Give the bounds of runs of rows that are small enough together. A large row is alone."""
    large = sizes > _BATCH_BYTES
    run = np.cumsum(sizes) // _BATCH_BYTES
    return [0, *(np.flatnonzero((run[1:] != run[:-1]) | large[:-1]) + 1).tolist(), len(sizes)]
