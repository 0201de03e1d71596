"""How a Parquet file is opened, both by its reader and for a trial in a `CappedProcess`."""

from collections import deque
from collections.abc import Iterator
from typing import IO, Any

import pyarrow.parquet as pq

_BUFFER_BYTES = 1 << 20


def open_parquet(file: IO[bytes]) -> Any:
    """Open the file. Repeated strings stay coded, as a small file may repeat a long one often."""
    coded = {
        column.path_in_schema
        for _, columns in row_groups(pq.read_metadata(file))
        for column in columns
        if column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page
    }
    return pq.ParquetFile(
        file, read_dictionary=list(coded), buffer_size=_BUFFER_BYTES, pre_buffer=False
    )


def row_groups(metadata: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Give the metadata of each row group that has rows, and that of its columns."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        if group.num_rows:
            yield group, list(map(group.column, range(group.num_columns)))


def read_through(descriptor: int, batch_rows: int) -> None:
    """Decode every batch, and leave the position, which other processes share, as it was."""
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        position = file.tell()
        deque(open_parquet(file).iter_batches(batch_rows, use_threads=False), maxlen=0)
        file.seek(position)
