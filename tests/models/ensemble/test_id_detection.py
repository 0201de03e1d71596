"""The id detector against a version that keeps every value."""

import numpy as np
import pytest

from streamclf.jit import kernel
from streamclf.models.ensemble.id_detection import ID_DETECTOR, update_detector

COUNT = 300
COLUMNS = {
    "row numbers": (lambda rng: np.arange(COUNT), True),
    "shuffled ids": (lambda rng: 7 * rng.permutation(COUNT) + 3, True),
    "timestamps": (lambda rng: 1.7e9 + rng.exponential(60, COUNT).cumsum(), True),
    "falling timestamps": (lambda rng: 1.7e9 - rng.exponential(60, COUNT).cumsum(), True),
    "a rising measurement": (lambda rng: rng.exponential(60, COUNT).cumsum(), False),
    "ages": (lambda rng: rng.integers(90, size=COUNT), False),
    "prices": (lambda rng: rng.integers(3000, size=COUNT), False),
    "a constant": (lambda rng: np.full(COUNT, 1.7e9), False),
}


@kernel
def detect(detector, values, verdicts):
    for at in range(len(values)):
        update_detector(detector[0], values[at])
        verdicts[at] = detector[0].is_id


def slow_verdicts(values):
    seen, stride, repeats, ruled_out = set(), 0, 0, False
    for count, value in enumerate(values, 1):
        moves, offset = np.diff(values[:count]), value - values[0]
        fewer, more = sorted([(moves > 0).sum(), (moves < 0).sum()])
        is_time = more >= 16 + 20 * fewer and abs(value) >= 1e8
        ruled_out = ruled_out or offset % 1 != 0 or repeats > 102
        if ruled_out:
            yield is_time
            continue
        if stride and offset % stride:
            seen = set()
        stride = np.gcd(stride, int(offset))
        if -2048 <= offset // max(stride, 1) < 2048:
            repeats += offset in seen
            seen.add(offset)
        places = min(np.ptp(values[:count]) / max(stride, 1) + 1, 4096)
        yield is_time or len(seen) ** 2 / (2 * places) >= 6 + 20 * repeats


@pytest.mark.parametrize("column", COLUMNS)
def test_the_verdicts_match_a_slow_reference(column, rng):
    draw, is_id = COLUMNS[column]
    values, verdicts = draw(rng).astype(float), np.zeros(COUNT, bool)
    detect(np.zeros(1, ID_DETECTOR), values, verdicts)
    assert verdicts.tolist() == list(slow_verdicts(values))
    assert verdicts[-1] == is_id
