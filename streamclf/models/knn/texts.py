"""The window's texts, indexed by token. Their gap is one less the cosine of their sets.

Examples are grouped by number, 64 to a group, and one posting says which of a group have a token.
A common token therefore costs a search one step for each group, not one for each example.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Ints, StructArray, inline, kernel, routine, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.jit.simd import load, mask_of, store, where
from streamclf.models.knn.window import Singles, Window
from streamclf.models.token_sets import TokenSet, collect, token_set

TOKENS = 1024
"""So many different tokens of a text count."""
GROUP = 64
POSTING = struct_dtype(members=np.int64, group=np.int64, earlier=np.int64, token=np.uint32)
_SPAN = struct_dtype(begin=np.int64, end=np.int64, tokens=np.int64)
"""The numbers of the postings in use, and the sum of the sizes."""


class Texts(NamedTuple):
    """Posting number `n` is at `n % len(postings)`, and leads to an earlier one in its bucket."""

    postings: StructArray
    newest: Ints  # [bucket]
    sizes: NDArray[np.int32]  # [slot]
    span: StructArray  # [1]
    current: TokenSet  # the text in hand
    shared: Singles  # scratch: its tokens in common with each example, from the oldest group on


@inline
def take_text(texts: Texts | None, tokens: NDArray[np.uint32]) -> int:
    """Make a text the current one, and return its size."""
    if texts is None:
        return len(tokens)
    return collect(texts.current, tokens) if len(tokens) else 0


@inline
def fits(texts: Texts | None, size: int) -> bool:
    if texts is None:
        return size == 0
    return bool(texts.span[0].end - texts.span[0].begin + size <= len(texts.postings))


@inline
def _link(texts: Texts) -> None:
    """Take the next posting into use."""
    span, mask = texts.span[0], len(texts.postings) - 1
    posting = texts.postings[span.end & mask]
    posting.earlier = texts.newest[posting.token & mask]
    texts.newest[posting.token & mask] = span.end
    span.end += 1


@inline
def _post(texts: Texts, token: int, number: int) -> None:
    span, mask = texts.span[0], len(texts.postings) - 1
    group, member = number // GROUP, 1 << (number % GROUP)
    at = texts.newest[token & mask]
    while at >= span.begin and texts.postings[at & mask].group == group:
        posting = texts.postings[at & mask]
        if posting.token == token:
            posting.members |= member
            return
        at = posting.earlier
    new = texts.postings[span.end & mask]
    new.token, new.group, new.members = token, group, member
    _link(texts)


@routine
def add_text_of(texts: Texts | None, window: Window, size: int) -> None:
    """Give the current text to the example that is about to be inserted."""
    if texts is not None:
        span, number = texts.span[0], window.learned[0]
        span.tokens += size - texts.sizes[number % window.size]
        texts.sizes[number % window.size] = size
        for at in range(size):
            _post(texts, texts.current.tokens[at], number)
        oldest, mask = (number + 1 - window.size) // GROUP, len(texts.postings) - 1
        while span.begin < span.end and texts.postings[span.begin & mask].group < oldest:
            span.begin += 1


@routine
def measure_text(texts: Texts | None, window: Window, size: int, gaps: Singles) -> bool:
    """Fill in each slot's gap from the current text, unless there is nothing to compare."""
    if texts is None:
        return False
    if size == 0 or texts.span[0].tokens == 0:
        return False
    held = min(window.learned[0], window.size)
    oldest = window.learned[0] - held
    _count_shared(texts, size, oldest // GROUP)
    shared, first = texts.shared[oldest % GROUP :], oldest % window.size
    _to_gaps(shared, texts.sizes[first:held], size, gaps[first:held])
    _to_gaps(shared[held - first :], texts.sizes[:first], size, gaps[:first])
    return True


@inline
def _count_shared(texts: Texts, size: int, oldest_group: int) -> None:
    shared, mask = texts.shared, len(texts.postings) - 1
    for at in range(len(shared)):
        shared[at] = 0
    for index in range(size):
        token = texts.current.tokens[index]
        at = texts.newest[token & mask]
        while at >= texts.span[0].begin:
            posting = texts.postings[np.uint64(at & mask)]
            if posting.token == token and posting.group >= oldest_group:
                place = ((posting.group - oldest_group) * GROUP,)
                counts = load(shared, place, GROUP)
                store(shared, place, where(mask_of(posting.members, GROUP), counts + 1, counts))
            at = posting.earlier


@inline
def _to_gaps(shared: Singles, sizes: NDArray[np.int32], size: int, gaps: Singles) -> None:
    for at in range(len(gaps)):
        gaps[at] = 1.0 - shared[at] / math.sqrt(size * max(sizes[at], 1.0))


@kernel
def _link_all(texts: Texts, count: int) -> None:
    for _ in range(count):
        _link(texts)


def in_use(texts: Texts | None, held: int) -> tuple[StructArray, NDArray[np.int32]]:
    """The postings, oldest first, and the sizes of the texts."""
    if texts is None:
        return np.zeros(0, POSTING), np.zeros(held, np.int32)
    span = texts.span[0]
    postings = texts.postings[np.arange(span.begin, span.end) % len(texts.postings)]
    postings["earlier"] = 0
    return postings, texts.sizes[:held]


def index(postings: StructArray, sizes: NDArray[np.int32], slots: int) -> Texts:
    """The reverse of `in_use`, with room for at least one more text."""
    room = 1 << (len(postings) + TOKENS).bit_length()
    texts = Texts(
        postings=grown(postings, (room,)),
        newest=np.full(room, -1, np.int64),
        sizes=grown(sizes, (slots,)),
        span=np.array([(0, 0, sizes.sum())], _SPAN),
        current=token_set(TOKENS),
        shared=np.zeros(slots + 2 * GROUP, np.float32),
    )
    _link_all(texts, len(postings))
    return texts
