"""The readers of sparse formats parse a line at a time, and this makes chunks of what they find."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from streamclf.files.chunk import CHUNK_CELLS, MIN_ROW_CELLS, Chunk
from streamclf.files.column_names import FieldMatcher
from streamclf.files.lines import marked_error
from streamclf.records.decode import from_objects
from streamclf.records.sparse import SAMPLE_ROWS, SparseLayout, SparseRow

Lines = list[tuple[int, bytes]]
"""These are lines, each with its number."""


def numbered_lines(blocks: Iterable[bytes], comment: bytes, first: int = 1) -> Iterator[Lines]:
    """Give the lines of each block that are neither blank nor comments."""
    for block in blocks:
        lines = list(enumerate(map(bytes.strip, block.splitlines()), first))
        first += len(lines)
        yield [(number, line) for number, line in lines if line and not line.startswith(comment)]


def layout_for(
    matcher: FieldMatcher,
    blocks: Iterator[Lines],
    features_of: Callable[[bytes], SparseRow],
    names_for: Callable[[Sequence[SparseRow]], Collection[str]],
    is_feature: Callable[[str], bool],
) -> tuple[SparseLayout, list[Lines]]:
    """Give the layout of a file, and the blocks that were read to choose it.

    It is that of a trained model or of an earlier file, since a feature must keep its meaning.
    """
    read: list[Lines] = []
    if matcher.learned:
        return SparseLayout(filter(is_feature, sorted(matcher.learned))), read
    if matcher.sparse_layout is None:
        while sum(map(len, read)) < SAMPLE_ROWS and (block := next(blocks, None)) is not None:
            read.append(block)
        sample = []
        for _, line in [line for block in read for line in block[:SAMPLE_ROWS]][:SAMPLE_ROWS]:
            try:
                sample.append(features_of(line))
            except ValueError:  # It is reported when its turn comes.
                continue
        matcher.sparse_layout = SparseLayout.choose(sample, names_for(sample))
    return matcher.sparse_layout, read


def sparse_chunks(
    blocks: Iterable[Lines], record_of: Callable[[bytes], dict[str, Any]], width: int
) -> Iterator[Chunk]:
    """Read lines into records of about `width` fields. A ValueError says why a line is bad."""
    step = max(1, CHUNK_CELLS // max(width, MIN_ROW_CELLS))
    for block in blocks:
        for first in range(0, len(block), step):
            numbers, lines = zip(*block[first : first + step], strict=True)
            records: list[dict[str, Any]] = []
            errors = {}
            for row, line in enumerate(lines):
                try:
                    if fault := marked_error(line):
                        raise ValueError(fault)
                    records.append(record_of(line))
                except ValueError as error:
                    records.append({"": None})
                    errors[row] = str(error)
            batch = from_objects(records)
            yield Chunk.from_lines(batch.records, np.array(numbers), batch.errors | errors)
