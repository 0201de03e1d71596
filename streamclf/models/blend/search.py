"""One scan of the memory, read off as the nearest neighbours at several horizons.

Distances are weighted Manhattan, in 16 bits, so that the processor takes sixteen examples at once.
Choosing the nearest takes no branches either: examples are dealt in turn to LANES lanes, and each
lane keeps its best. The very nearest is always found; one that shares a lane with a nearer gives
way to the next, which a vote does not notice.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.kernels import Floats, Table, inline, routine
from streamclf.lanes import bits, count_bits, load, minimum, store
from streamclf.models.blend.cells import KNOWN, NUMBER
from streamclf.models.blend.members import HORIZONS
from streamclf.models.blend.memory import ARCHIVE, SLOTS, WINDOW, Memory, window_slot
from streamclf.models.blend.scales import HALF, SAMPLE

LANES = 32
CAP = HALF * 3 // 2
"""The most that a field can differ by. Other categories and missing values differ by this."""

Distances = NDArray[np.uint16]
_FULL = 65535
_PLACE_BITS = 12
_FARTHEST = (1 << 18) - 1
_NORMAL = 1 << 28  # Added to a key, so that its bits are an ordinary float32 of the same order.
_GROUP = 4


class Search(NamedTuple):
    """Scratch arrays, which hold the result of the latest search."""

    distances: Distances  # [slot], and then the window once more
    terms: NDArray[np.int64]  # [number in the event, (column, code, gain)]
    keys: NDArray[np.int32]  # a distance, above an example's place: its age, or WINDOW + its slot
    floats: NDArray[np.float32]  # the same bits
    nearest: NDArray[np.int32]  # [horizon, rank]: keys
    total_gain: Floats  # [1]: the distance if every field differed by one level
    votes: Floats  # [class]
    pull: Floats  # [field in the event]
    sample: Floats


def new_search(columns: int, classes: int) -> Search:
    keys = np.zeros(SLOTS + LANES, np.int32)
    return Search(
        distances=np.zeros(SLOTS + WINDOW, np.uint16),
        terms=np.zeros((columns + _GROUP, 3), np.int64),
        keys=keys,
        floats=keys.view(np.float32),
        nearest=np.zeros((len(HORIZONS) + 1, LANES), np.int32),
        total_gain=np.ones(1),
        votes=np.zeros(classes),
        pull=np.zeros(columns),
        sample=np.zeros(SAMPLE),
    )


@inline
def distance_of(key: int) -> int:
    return (key - _NORMAL) >> _PLACE_BITS


@inline
def place_of(key: int) -> int:
    return key & (SLOTS - 1)


@inline
def slot_of(memory: Memory, key: int) -> int:
    place = place_of(key)
    return window_slot(memory, place) if place < WINDOW else place - WINDOW


@routine
def scan(codes: NDArray[np.int16], cells: Table, weights: Table, search: Search) -> float:
    """Fill `distances`, and return what they count for one level at a weight of one."""
    total, heaviest = 1e-9, 1e-9
    for at in range(len(cells)):
        if cells[at].kind <= KNOWN:
            total += weights[cells[at].column].weight
            heaviest = max(heaviest, weights[cells[at].column].weight)
    unit = min(1.0 / heaviest, _FULL / CAP / total)
    search.total_gain[0] = unit * total
    distances, terms, numbers = search.distances, search.terms, 0
    for slot in range(SLOTS):
        distances[slot] = 0
    for at in range(len(cells)):
        cell = cells[at]
        gain = int(unit * weights[cell.column].weight * _FULL)
        if cell.kind == NUMBER:
            terms[numbers, 0], terms[numbers, 1], terms[numbers, 2] = cell.column, cell.code, gain
            numbers += 1
        elif cell.kind == KNOWN:
            _add_category(codes[cell.column], cell.code, np.uint16(gain * CAP >> 16), distances)
    for at in range(numbers, numbers + _GROUP):
        terms[at, 0] = terms[at, 2] = 0
    for at in range(0, numbers, _GROUP):
        _add_numbers(codes, terms[at : at + _GROUP], distances)
    return unit


@inline
def _add_category(codes: NDArray[np.int16], code: int, gap: int, distances: Distances) -> None:
    for slot in range(SLOTS):
        distances[slot] += gap * (codes[slot] != code)


@inline
def _add_numbers(codes: NDArray[np.int16], terms: NDArray[np.int64], distances: Distances) -> None:
    a, b, c, d = codes[terms[0, 0]], codes[terms[1, 0]], codes[terms[2, 0]], codes[terms[3, 0]]
    code = terms[0, 1], terms[1, 1], terms[2, 1], terms[3, 1]
    gain = terms[0, 2], terms[1, 2], terms[2, 2], terms[3, 2]
    for slot in range(SLOTS):
        distances[slot] += (
            _term(a[slot], code[0], gain[0])
            + _term(b[slot], code[1], gain[1])
            + _term(c[slot], code[2], gain[2])
            + _term(d[slot], code[3], gain[3])
        )


@inline
def _term(stored: int, code: int, gain: int) -> np.uint16:
    # The casts keep each step in 16 bits. MISSING wraps round to more than CAP from any level.
    gap = min(np.uint16(abs(np.int16(stored - code))), np.uint16(CAP))
    return np.uint16(np.uint32(np.uint32(gap) * np.uint32(np.uint16(gain))) >> np.uint32(16))


@routine
def choose(search: Search, newest: int, ageing: float, horizons: int) -> None:
    """Fill `nearest` for the first so many horizons; `newest` is the slot of that example.

    In the short ones, each step of age adds `ageing` to a distance.
    """
    distances, keys = search.distances, search.keys
    for slot in range(np.uint64(ARCHIVE), np.uint64(newest)):
        distances[slot + np.uint64(WINDOW)] = distances[slot]
    window = distances[newest : newest + WINDOW]
    _make_keys(window, np.int32(0), np.int32(min(ageing * 256, 1 << 20)), keys)
    for horizon in range(len(HORIZONS)):
        _rank(search, HORIZONS[horizon], horizon)
    if horizons > len(HORIZONS):
        _make_keys(window, np.int32(0), np.int32(0), keys)
        _make_keys(distances[:ARCHIVE], np.int32(WINDOW), np.int32(0), keys[WINDOW:])
        _rank(search, np.int64(SLOTS), np.int64(len(HORIZONS)))


@routine
def _make_keys(distances: Distances, first: int, ageing: int, keys: NDArray[np.int32]) -> None:
    for at in range(len(distances)):
        aged = np.int32(distances[at] + (np.int32(np.int32(at) * ageing) >> 8))
        keys[at] = (min(aged, np.int32(_FARTHEST)) << _PLACE_BITS) + at + first + _NORMAL


@routine
def _rank(search: Search, size: int, horizon: int) -> None:
    """Sort the best key of each lane, by counting the better ones."""
    floats = search.floats
    best = load(floats, (0,), LANES)
    for at in range(LANES, size, LANES):
        best = minimum(best, load(floats, (at,), LANES))
    store(floats, (SLOTS,), best)
    for at in range(SLOTS, SLOTS + LANES):
        search.nearest[horizon, count_bits(bits(best < floats[at]))] = search.keys[at]
