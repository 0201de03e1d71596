"""A fixed shuffle of any number of records, in constant memory.

Each record draws a key from its row number, so the order depends on nothing else. Runs that are
sorted by key go to a temporary folder, and come back one range of keys at a time.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamclf.files.cells import SPANS, compact
from streamclf.files.chunk import CHUNK_CELLS, ORIGIN, Chunk, joined
from streamclf.jit import Ints, StructArray, kernel
from streamclf.jit.hashing import mix
from streamclf.records.batch import CELL, Cells

RUN_BYTES = 32 << 20
_KEYS = 1 << 62


def shuffled(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Unreadable records are not shuffled, so that they are reported in order and at once."""
    with tempfile.TemporaryDirectory(prefix="streamclf-") as folder:
        runs: list[_Run] = []
        held: list[Chunk] = []
        size = 0
        for chunk in chunks:
            chunk = replace(chunk, documents=None)
            if chunk.errors:
                yield chunk.take(np.flatnonzero(~chunk.readable()))
                chunk = chunk.take(np.flatnonzero(chunk.readable()))
            if size > RUN_BYTES and len(chunk):
                runs.append(_Run(_gathered(held), Path(folder, str(len(runs)))))
                size = 0
            if len(chunk):
                held.append(chunk)
                size += chunk.records.cells.nbytes + chunk.records.text.nbytes
        if runs:
            runs.append(_Run(_gathered(held), Path(folder, str(len(runs)))))
            width = _KEYS // len(runs) + 1
            for low in range(0, _KEYS, width):
                yield from _in_order(joined([run.between(low, low + width) for run in runs]))
        elif held:
            yield from _in_order(_gathered(held))


def _gathered(held: list[Chunk]) -> Chunk:
    """Empties `held`, to free its memory."""
    chunk = joined(held)
    held.clear()
    return chunk


def _in_order(chunk: Chunk) -> Iterator[Chunk]:
    pieces = len(chunk.records.cells) // CHUNK_CELLS + 1
    return map(chunk.take, np.array_split(np.argsort(_keys(chunk)), pieces))


def _keys(chunk: Chunk) -> Ints:
    keys = np.array(chunk.origins["position"])
    _draw(keys)
    return keys


@kernel
def _draw(positions: Ints) -> None:
    for at in range(len(positions)):
        positions[at] = mix(np.uint64(positions[at])) >> np.uint64(2)


class _Run:
    """A chunk on disk in the order of its keys, an array a file."""

    def __init__(self, chunk: Chunk, folder: Path) -> None:
        chunk = chunk.take(np.argsort(_keys(chunk)))
        arrays = compact(chunk.records)._asdict() | {"keys": _keys(chunk), "origins": chunk.origins}
        folder.mkdir()
        for name, array in arrays.items():
            array.view(np.uint8).tofile(folder / name)
        self._folder, self._files, self._anonymous = folder, chunk.files, chunk.anonymous

    def between(self, low: int, high: int) -> Chunk:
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
