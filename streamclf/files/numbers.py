"""Plain numbers, read from the cells of a table."""

import math

import numpy as np

from streamclf.kernels import Bytes, Table, inline, kernel
from streamclf.records.digits import read_number

UNREAD = np.inf
"""In `CELL.number`: the text may still turn out to be a number or a date."""

_LONGEST = 40
_ZERO, _MINUS, _A, _Z = b"0-az"
_FULL_WIDTH = "\N{FULLWIDTH DIGIT ZERO}".encode()[0]


@inline
def _may_be_respelled(text: Bytes, begin: int, end: int) -> bool:
    """Whether it is short and has digits, and is not an ISO date, which needs no help."""
    if end - begin > _LONGEST or (end - begin > 9 and text[begin + 4] == text[begin + 7] == _MINUS):
        return False
    digits = 0
    for at in range(begin, end):
        digits += (_ZERO <= text[at] <= _ZERO + 9) | (text[at] == _FULL_WIDTH)
    # What starts with a letter can only be a date, such as "May 3, 2024".
    return digits >= (5 if _A <= text[begin] | 32 <= _Z else 1)


@kernel
def read_numbers(cells: Table, text: Bytes, point: int) -> int:
    """Settle each `UNREAD` cell that is a plain number or plainly text. Returns how many remain."""
    remaining = 0
    for at in range(len(cells)):
        cell = cells[at]
        if cell.number != UNREAD:
            continue
        number = read_number(text, np.int64(cell.begin), np.int64(cell.end), True, point)
        if math.isfinite(number):
            cell.number, cell.end = number, cell.begin
        elif _may_be_respelled(text, cell.begin, cell.end):
            remaining += 1
        else:
            cell.number = np.nan
    return remaining
