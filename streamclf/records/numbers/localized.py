"""This module parses numbers as people write them, such as "1.234,50 €" and "(1,234.50)"."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclf.jit import Floats
from streamclf.records.numbers.decimal_mark import NUMBER_PATTERNS

ArrowArray = Any  # pyarrow ships no types.

AMOUNT = (
    "^[-+(\N{MINUS SIGN}$€£¥₹ ]*[\\d.,][-+\\d.,'\N{RIGHT SINGLE QUOTATION MARK} eE]*[)$€£¥₹% ]*$"
)
"""Only a text that matches this is worth giving to `parse_amounts`."""
_REWRITES = [
    (r"^\+| ?[$€£¥₹%] ?", ""),  # a plus sign, a currency or a per cent sign
    (r"^\((.+)\)$|^(.+)-$|^\x{2212}(.+)$", r"-\1\2\3"),  # other ways to write a minus
    (r"\x{2019}", "'"),  # a typographic apostrophe between thousands
]
_CODE = r"^-?(?:\d{16,}|\d+[eE].*)$"
"""Long whole numbers and the likes of 12e45 are identifiers, which keep their spelling."""


class Amounts(NamedTuple):
    """These are parsed amounts, with what gives cause to doubt the decimal mark."""

    numbers: Floats
    """A text that is not a number after all has NaN."""
    ambiguous: str | None
    """This is the first value whose mark was read as thousands but could mark decimals."""
    stray_commas: bool
    """Some value can only have a decimal comma, although the mark is a point."""


def parse_amounts(texts: ArrowArray, decimal: str) -> Amounts:
    """Parse each text with the only mark that fits it, or with `decimal` if both do."""
    for pattern, replacement in _REWRITES:
        if matches(texts, pattern).any():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    point, comma = (matches(texts, NUMBER_PATTERNS[mark]) for mark in ".,")
    if decimal == ",":
        ambiguous = point & comma & matches(texts, r"\.")
        point &= ~comma
    else:
        comma &= matches(texts, ",")
        ambiguous = point & comma
        comma &= ~point
    stray_commas = decimal != "," and bool(comma.any())
    numbers = np.full(len(texts), np.nan)
    for mask, thousands in ((point, ","), (comma, ".")):
        mask &= ~matches(texts, _CODE)
        plain = pc.replace_substring_regex(selected(texts, mask), f"[{thousands}' ]", "")
        numbers[mask] = np.from_dlpack(pc.replace_substring(plain, ",", ".").cast(pa.float64()))
    example = selected(texts, ambiguous)[0].as_py() if ambiguous.any() else None
    return Amounts(numbers, example, stray_commas)


# Arrow's own conversions to and from NumPy import pandas, which takes a quarter of a second.


def matches(texts: ArrowArray, pattern: str) -> NDArray[np.bool_]:
    """Say which texts match a regular expression."""
    return np.from_dlpack(pc.match_substring_regex(texts, pattern).cast(pa.uint8())).astype(bool)


def selected(texts: ArrowArray, mask: NDArray[np.bool_]) -> ArrowArray:
    bitmap = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return texts.filter(pa.Array.from_buffers(pa.bool_(), len(mask), [None, bitmap]))
