"""The readers of sparse formats share how they choose their columns, and the size of a chunk."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from streamclf.files.chunk import CHUNK_CELLS, MIN_ROW_CELLS
from streamclf.files.column_names import FieldMatcher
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
    blocks: Iterator[bytes],
    comment: bytes,
    features_of: Callable[[bytes], SparseRow],
    names_for: Callable[[Sequence[SparseRow]], Collection[str]],
    is_feature: Callable[[str], bool],
) -> tuple[SparseLayout, Iterator[bytes]]:
    """Give the layout of a file, and all its blocks, of which some were read to choose it.

    It is that of a trained model or of an earlier file, since a feature must keep its meaning.
    """
    if matcher.learned:
        return SparseLayout(filter(is_feature, sorted(matcher.learned))), blocks
    read: list[bytes] = []
    if matcher.sparse_layout is None:
        lines: Lines = []
        while len(lines) < SAMPLE_ROWS and (block := next(blocks, None)) is not None:
            read.append(block)
            lines += next(numbered_lines([block], comment))
        sample = []
        for _, line in lines[:SAMPLE_ROWS]:
            with suppress(ValueError):  # It is reported when its turn comes.
                sample.append(features_of(line))
        matcher.sparse_layout = SparseLayout.choose(sample, names_for(sample))
    return matcher.sparse_layout, chain(read, blocks)


def rows_in_chunk(width: int) -> int:
    """Give how many records of about so many fields make a chunk."""
    return max(1, CHUNK_CELLS // max(width, MIN_ROW_CELLS))
