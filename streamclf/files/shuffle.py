"""This is a fixed shuffle of any number of records in constant memory: an external sort.

Each record's sort key is a hash of its row number, so the order depends on nothing else. Sorted
runs go to a temporary folder, and come back one range of keys at a time.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamclf.files.cells import SPANS, compact
from streamclf.files.chunk import CHUNK_CELLS, ORIGIN, Chunk, concatenate_chunks
from streamclf.jit import Ints, StructArray, kernel
from streamclf.jit.hashing import mix
from streamclf.records.batch import CELL, Cells

RUN_BYTES = 32 << 20
"""Records past this size in memory are spilled to disk as a run."""
_KEY_RANGE = 1 << 62
"""Sort keys are spread evenly below this."""


def shuffled(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Shuffle the readable records. The others pass at once, to be reported in order."""
    with tempfile.TemporaryDirectory(prefix="streamclf-") as folder:
        runs: list[_SortedRun] = []
        held: list[Chunk] = []
        size = 0
        for chunk in chunks:
            chunk = replace(chunk, documents=None)
            if chunk.errors:
                yield chunk.select(np.flatnonzero(~chunk.readable()))
                chunk = chunk.select(np.flatnonzero(chunk.readable()))
            if size > RUN_BYTES and len(chunk):
                runs.append(_SortedRun(_drain(held), Path(folder, str(len(runs)))))
                size = 0
            if len(chunk):
                held.append(chunk)
                size += chunk.records.cells.nbytes + chunk.records.text.nbytes
        if runs:
            runs.append(_SortedRun(_drain(held), Path(folder, str(len(runs)))))
            width = _KEY_RANGE // len(runs) + 1
            for low in range(0, _KEY_RANGE, width):
                yield from _sorted_chunks(
                    concatenate_chunks([run.between(low, low + width) for run in runs])
                )
        elif held:
            yield from _sorted_chunks(_drain(held))


def _drain(held: list[Chunk]) -> Chunk:
    """Join the chunks and empty the list, to free their memory."""
    chunk = concatenate_chunks(held)
    held.clear()
    return chunk


def _sorted_chunks(chunk: Chunk) -> Iterator[Chunk]:
    pieces = len(chunk.records.cells) // CHUNK_CELLS + 1
    return map(chunk.select, np.array_split(np.argsort(_sort_keys(chunk)), pieces))


def _sort_keys(chunk: Chunk) -> Ints:
    keys = np.array(chunk.origins["position"])
    _hash_positions(keys)
    return keys


@kernel
def _hash_positions(positions: Ints) -> None:
    """Replace each position with its sort key."""
    for at in range(len(positions)):
        positions[at] = mix(np.uint64(positions[at])) >> np.uint64(2)


class _SortedRun:
    """A run is a chunk on disk in the order of its keys, with a file for each array."""

    def __init__(self, chunk: Chunk, folder: Path) -> None:
        chunk = chunk.select(np.argsort(_sort_keys(chunk)))
        arrays = compact(chunk.records)._asdict() | {
            "keys": _sort_keys(chunk),
            "origins": chunk.origins,
        }
        folder.mkdir()
        for name, array in arrays.items():
            array.view(np.uint8).tofile(folder / name)
        self._folder, self._files, self._anonymous = folder, chunk.files, chunk.anonymous

    def between(self, low: int, high: int) -> Chunk:
        """Read back the records whose keys are at least `low` and below `high`."""
        first, last = np.searchsorted(np.memmap(self._folder / "keys", np.int64, "r"), [low, high])
        starts = self._read("starts", np.dtype(np.int64), first, last + 1)
        cells = self._read("cells", CELL, starts[0], starts[-1])
        begin, end = (cells[0].name, cells[-1].end) if len(cells) else (0, 0)
        for span in SPANS:
            cells[span] -= begin
        records = Cells(
            starts - starts[0], cells, self._read("text", np.dtype(np.uint8), begin, end)
        )
        origins = self._read("origins", ORIGIN, first, last)
        return Chunk(records, origins, files=self._files, anonymous=self._anonymous)

    def _read(self, name: str, dtype: np.dtype[Any], begin: int, end: int) -> StructArray:
        offset = int(begin) * dtype.itemsize
        return np.fromfile(self._folder / name, dtype, int(end - begin), offset=offset)
