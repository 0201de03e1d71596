"""The window's texts, indexed by token. Their gap is one less the cosine of their sets."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.arrays import grown
from streamclf.kernels import Ints, Table, inline, kernel, layout, routine
from streamclf.models.knn.window import Singles
from streamclf.models.token_sets import TokenSet, collect, token_set

TOKENS = 1024
"""So many different tokens of a text count."""
POSTING = layout(token=np.uint32, slot=np.int32, earlier=np.int64)


class Texts(NamedTuple):
    """Posting number `n` is at `n % len(postings)`, and leads to an earlier one in its bucket."""

    postings: Table
    newest: Ints  # [bucket]
    sizes: NDArray[np.int32]  # [slot]
    span: Ints  # the postings in use are numbered from span[0] to span[1]
    current: TokenSet  # the text in hand


@inline
def take_text(texts: Texts | None, tokens: NDArray[np.uint32]) -> int:
    """Make a text the current one, and return its size."""
    if texts is None:
        return len(tokens)
    return collect(texts.current, tokens) if len(tokens) else 0


@inline
def fits(texts: Texts | None, tokens: int) -> bool:
    if texts is None:
        return tokens == 0
    return bool(texts.span[1] - texts.span[0] + tokens <= len(texts.postings))


@inline
def _post(texts: Texts, token: int, slot: int) -> None:
    mask = len(texts.postings) - 1
    posting = texts.postings[texts.span[1] & mask]
    posting.token, posting.slot, posting.earlier = token, slot, texts.newest[token & mask]
    texts.newest[token & mask] = texts.span[1]
    texts.span[1] += 1
    texts.sizes[slot] += 1


@inline
def replace_text(texts: Texts | None, slot: int, size: int) -> None:
    """Put the current text in the oldest slot."""
    if texts is not None:
        texts.span[0] += texts.sizes[slot]
        texts.sizes[slot] = 0
        for at in range(size):
            _post(texts, texts.current.tokens[at], slot)


@routine
def measure_text(texts: Texts | None, size: int, gaps: Singles) -> bool:
    """Fill in each slot's gap from the current text, unless there is nothing to compare."""
    if texts is None:
        return False
    if size == 0 or texts.span[0] == texts.span[1]:
        return False
    for slot in range(len(gaps)):
        gaps[slot] = 0
    mask = len(texts.postings) - 1
    for index in range(size):
        token = texts.current.tokens[index]
        at = texts.newest[token & mask]
        while at >= texts.span[0]:
            posting = texts.postings[np.uint64(at & mask)]
            gaps[np.uint32(posting.slot)] += np.float32(posting.token == token)
            at = posting.earlier
    for slot in range(len(gaps)):
        gaps[slot] = 1.0 - gaps[slot] / math.sqrt(size * max(texts.sizes[slot], 1.0))
    return True


@kernel
def _post_all(texts: Texts) -> None:
    for at in range(len(texts.postings)):
        if texts.postings[at].slot < 0:
            break
        _post(texts, texts.postings[at].token, texts.postings[at].slot)


def in_use(texts: Texts | None) -> Table:
    """The postings, oldest first."""
    if texts is None:
        return np.zeros(0, POSTING)
    postings = texts.postings[np.arange(*texts.span) % len(texts.postings)]
    postings["earlier"] = 0
    return postings


def index(postings: Table, slots: int) -> Texts:
    """An index of `postings` with room for at least one more text."""
    size = 1 << (len(postings) + TOKENS).bit_length()
    texts = Texts(
        postings=grown(postings, (size,)),
        newest=np.full(size, -1, np.int64),
        sizes=np.zeros(slots, np.int32),
        span=np.zeros(2, np.int64),
        current=token_set(TOKENS),
    )
    texts.postings["slot"][len(postings) :] = -1
    _post_all(texts)
    return texts
