"""An inverted index of the window's texts, which are compared by the cosine of their token sets.

Examples are grouped by number, 64 to a group, and one posting says which of a group have a token.
A common token therefore costs a search one step for each group, not one for each example.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Ints, StructArray, inline, kernel, routine, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.jit.bits import trailing_zeros
from streamclf.jit.simd import load, mask_of, store, where
from streamclf.models.knn.window import FORGOTTEN, Float32s, SlidingWindow
from streamclf.models.token_sets import TokenSet, fill_set, new_token_set

MAX_TOKENS = 1024
"""So many distinct tokens of a text count. A saved model keeps the number it was built with."""
GROUP = 64
"""So many examples share a posting: one for each bit of `members`."""
_SMOOTHING = 0.2  # This is added to a token's count in each class.

GROUP_POSTING = struct_dtype(
    members=np.int64,  # a bit for each example of the group that has the token
    group=np.int64,  # the number of its examples, divided by `GROUP`
    earlier=np.int64,  # the number of the previous posting in the token's bucket, or -1
    token=np.uint32,
)
_POSTING_RANGE = struct_dtype(
    begin=np.int64,  # the number of the oldest posting in use
    end=np.int64,  # that of the next to be used
    tokens=np.int64,  # the sum of the texts' sizes
)


class InvertedIndex(NamedTuple):
    """A ring of postings, chained by bucket, so that the oldest expire without being unlinked."""

    postings: StructArray  # posting number `n` is at `n % len(postings)`, a power of two
    newest: Ints  # [bucket]: the number of its latest posting, or -1
    sizes: NDArray[np.int32]  # [slot]: how many distinct tokens the example has
    span: StructArray  # [1], of `_POSTING_RANGE`
    current: TokenSet  # the text that `load_tokens` was last given
    shared: Float32s  # a buffer: its tokens in common with each example, from the oldest group on
    tallies: Ints  # [2, class]: buffers for its examples, and for those of them with some token


@inline
def load_tokens(texts: InvertedIndex | None, tokens: NDArray[np.uint32]) -> int:
    """Make a text the current one, and return its size."""
    if texts is None:
        return len(tokens)
    return fill_set(texts.current, tokens) if len(tokens) else 0


@inline
def has_room_for(texts: InvertedIndex | None, size: int) -> bool:
    """Tell whether a text of so many tokens can be indexed."""
    if texts is None:
        return size == 0
    return bool(texts.span[0].end - texts.span[0].begin + size <= len(texts.postings))


@inline
def _link(texts: InvertedIndex) -> None:
    """Take the next posting into use."""
    span, mask = texts.span[0], len(texts.postings) - 1
    posting = texts.postings[span.end & mask]
    posting.earlier = texts.newest[posting.token & mask]
    texts.newest[posting.token & mask] = span.end
    span.end += 1


@inline
def _post(texts: InvertedIndex, token: int, number: int) -> None:
    """Record that example `number` has a token."""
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
def index_text(texts: InvertedIndex | None, window: SlidingWindow, size: int) -> None:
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
def measure_text(
    texts: InvertedIndex | None, window: SlidingWindow, size: int, classes: int, gaps: Float32s
) -> bool:
    """Fill in each slot's gap from the current text, unless there is nothing to compare.

    Unless `classes` is zero, tokens are weighted by what they say of so many class slots.
    """
    if texts is None:
        return False
    if size == 0 or texts.span[0].tokens == 0:
        return False
    held = min(window.learned[0], window.size)
    oldest = window.learned[0] - held
    if classes:
        _count_classes(texts, window, classes)
    length = _count_shared(texts, window, size, classes)
    shared, first = texts.shared[oldest % GROUP :], oldest % window.size
    _to_gaps(shared, texts.sizes[first:held], length, gaps[first:held])
    _to_gaps(shared[held - first :], texts.sizes[:first], length, gaps[:first])
    return True


@inline
def _weight(texts: InvertedIndex, window: SlidingWindow, token: int, classes: int) -> float:
    """Give a token's inverse document frequency, times the root of what it says of the class.

    That is how far its rates in the classes fall short of the greatest entropy, as in the
    supervised weights of Debole and Sebastiani (2003). A token that no example has weighs nothing.
    """
    sizes, counts, mask = texts.tallies[0], texts.tallies[1], len(texts.postings) - 1
    oldest, examples = max(window.learned[0] - window.size, 0), 0
    for label in range(classes):
        counts[label] = 0
    at = texts.newest[token & mask]
    while at >= texts.span[0].begin:
        posting = texts.postings[np.uint64(at & mask)]
        members = posting.members * (posting.token == token)
        while members:
            number = posting.group * GROUP + trailing_zeros(members)
            members &= members - 1
            if number >= oldest and window.labels[number % window.size] != FORGOTTEN:
                counts[window.labels[number % window.size]] += 1
                examples += 1
        at = posting.earlier
    if not examples:
        return 0.0
    present, total, weighted_logs = 0, 0.0, 0.0
    for label in range(classes):
        if sizes[label]:
            rate = (counts[label] + _SMOOTHING) / (sizes[label] + 1)
            present, total = present + 1, total + rate
            weighted_logs += rate * math.log(rate)
    gain = math.log(max(present, 2) / total) + weighted_logs / total
    rarity = math.log((window.learned[0] - oldest + 1) / (examples + 0.5))
    return math.sqrt(max(gain, 0.0)) * rarity


@inline
def _count_classes(texts: InvertedIndex, window: SlidingWindow, classes: int) -> None:
    for label in range(classes):
        texts.tallies[0, label] = 0
    for label in window.labels[: min(window.learned[0], window.size)]:
        if label != FORGOTTEN:
            texts.tallies[0, label] += 1


@inline
def _count_shared(texts: InvertedIndex, window: SlidingWindow, size: int, classes: int) -> float:
    """Count each example's tokens in common with the current text, and give its squared length."""
    oldest = max(window.learned[0] - window.size, 0)
    shared, mask, oldest_group, length = texts.shared, len(texts.postings) - 1, oldest // GROUP, 0.0
    for at in range(len(shared)):
        shared[at] = 0
    for index in range(size):
        token = texts.current.tokens[index]
        weight = np.float32(_weight(texts, window, token, classes) if classes else 1.0)
        length += float(weight * weight)
        at = texts.newest[token & mask]
        while at >= texts.span[0].begin:
            posting = texts.postings[np.uint64(at & mask)]
            if posting.token == token and posting.group >= oldest_group:
                place = ((posting.group - oldest_group) * GROUP,)
                counts = load(shared, place, GROUP)
                members = mask_of(posting.members, GROUP)
                store(shared, place, where(members, counts + weight, counts))
            at = posting.earlier
    return length or 1.0


@inline
def _to_gaps(shared: Float32s, sizes: NDArray[np.int32], length: float, gaps: Float32s) -> None:
    """Turn counts of shared tokens into one less the cosine."""
    for at in range(len(gaps)):
        gaps[at] = max(1.0 - shared[at] / math.sqrt(length * max(sizes[at], 1.0)), 0.0)


@kernel
def _link_all(texts: InvertedIndex, count: int) -> None:
    for _ in range(count):
        _link(texts)


def in_use(texts: InvertedIndex | None, held: int) -> tuple[StructArray, NDArray[np.int32]]:
    """Give the postings, oldest first, and the sizes of the texts in the first `held` slots."""
    if texts is None:
        return np.zeros(0, GROUP_POSTING), np.zeros(held, np.int32)
    span = texts.span[0]
    return texts.postings[np.arange(span.begin, span.end) % len(texts.postings)], texts.sizes[:held]


def build(
    postings: StructArray, sizes: NDArray[np.int32], slots: int, max_tokens: int
) -> InvertedIndex:
    """Reverse `in_use`, with room for at least one more text."""
    room = 1 << (len(postings) + max_tokens).bit_length()
    span = np.zeros(1, _POSTING_RANGE)
    span["tokens"] = sizes.sum()
    texts = InvertedIndex(
        postings=grown(postings, (room,)),
        newest=np.full(room, -1, np.int64),
        sizes=grown(sizes, (slots,)),
        span=span,
        current=new_token_set(max_tokens),
        shared=np.zeros(slots + 2 * GROUP, np.float32),
        tallies=np.zeros((2, limits.CLASSES), np.int64),
    )
    _link_all(texts, len(postings))
    return texts


def tokens_of(postings: StructArray, oldest: int) -> NDArray[np.uint32]:
    """List the tokens of each example from number `oldest` on, one sorted text after another."""
    members = postings["members"].astype("<i8").view(np.uint8)
    posting, member = np.divmod(np.flatnonzero(np.unpackbits(members, bitorder="little")), 64)
    example = postings["group"][posting] * GROUP + member - oldest
    pairs = example << 32 | postings["token"][posting]
    return np.sort(pairs[example >= 0]).astype(np.uint32)


def postings_of(tokens: NDArray[np.uint32], sizes: NDArray[np.int32]) -> StructArray:
    """Reverse `tokens_of`, for examples that are numbered from zero."""
    group, member = np.divmod(np.repeat(np.arange(len(sizes)), sizes), GROUP)
    pairs, posting = np.unique(group << 32 | tokens, return_inverse=True)
    postings = np.zeros(len(pairs), GROUP_POSTING)
    postings["group"], postings["token"] = pairs >> 32, pairs.astype(np.uint32)
    np.bitwise_or.at(postings["members"], posting, 1 << member)
    return postings
