"""The fast path for short decimals, against Python's `float`."""

import math
import random
import re

from streamclf.records.decode import from_objects
from streamclf.records.numbers.plain import UNREAD, read_plain_numbers


def test_short_numbers_are_read_as_long_ones_are():
    rng = random.Random(0)
    spellings = [
        "".join(rng.choices("0011234567899..-,e/:", k=rng.randint(0, 18))) for _ in range(20_000)
    ]
    records = from_objects([{"x": spelling} for spelling in spellings]).records
    records.cells["number"] = UNREAD
    read_plain_numbers(records.cells, records.text, ord("."))
    plain = re.compile(r"-?(?!0\d)(?!\d\d+e)(\d+\.?\d*|\.\d+)(e-?\d{1,3})?")
    for spelling, number in zip(spellings, records.cells["number"].tolist(), strict=True):
        if not plain.fullmatch(spelling):
            assert not math.isfinite(number), spelling
        elif 1e-290 < abs(float(spelling)) < 1e290:
            assert number == float(spelling), spelling
