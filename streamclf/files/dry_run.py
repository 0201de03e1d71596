"""Some libraries allocate whatever a file asks for, so a process with a cap on memory tries first.

Nothing in such a file says beforehand how much that will be. This module is also that process's
program, and imports nothing of the package, so as to start quickly.
"""

import os
import resource
import subprocess
import sys
from contextlib import suppress
from typing import IO

_MEMORY_ERROR = 3


def fits(file: IO[bytes], most_bytes: int, kind: str, *arguments: int) -> bool:
    """Tell whether a `kind` of file can be read in so much memory. A damaged one can."""
    command = [sys.executable, "-P", __file__, kind, *map(str, (most_bytes, *arguments))]
    frugal = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
    position = os.lseek(file.fileno(), 0, os.SEEK_CUR)  # The child shares it.
    child = subprocess.run(
        command, stdin=file, stderr=subprocess.DEVNULL, env=os.environ | frugal, check=False
    )
    os.lseek(file.fileno(), position, os.SEEK_SET)
    return child.returncode >= 0 and child.returncode != _MEMORY_ERROR  # Rust aborts instead.


def _read_workbook(file: IO[bytes]) -> None:
    from python_calamine import CalamineError, CalamineWorkbook

    book = CalamineWorkbook.from_filelike(file)
    for name in book.sheet_names:
        with suppress(CalamineError):
            book.get_sheet_by_name(name, load_merged_cells=False)


def _read_parquet(file: IO[bytes], batch_rows: int, buffer_bytes: int) -> None:
    import pyarrow.parquet as pq

    schema = pq.read_metadata(file).schema
    strings = [column.path for column in schema if column.physical_type == "BYTE_ARRAY"]
    table = pq.ParquetFile(
        file, read_dictionary=strings, buffer_size=buffer_bytes, pre_buffer=False
    )
    for _ in table.iter_batches(batch_rows, use_threads=False):
        pass


def _main(kind: str, most_bytes: int, *arguments: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (min(most_bytes, hard % (1 << 63)), hard))
    sys.stdin.buffer.seek(0)
    try:
        if kind == "parquet":
            _read_parquet(sys.stdin.buffer, *arguments)
        else:
            _read_workbook(sys.stdin.buffer)
    except MemoryError:
        sys.exit(_MEMORY_ERROR)


if __name__ == "__main__":
    _main(sys.argv[1], *map(int, sys.argv[2:]))
