"""Plain numbers, read from the cells of a table."""

from typing import Any

import numpy as np
from numba import extending, types

from streamclf.kernels import Bytes, Table, inline, kernel

UNREAD = np.inf
"""In `CELL.number`: the text may still turn out to be a number or a date."""

_POWERS = 10.0 ** np.arange(23)  # The last that a double holds exactly.
_EXACT = np.uint64(1 << 53)
_ROOM = np.uint64(9 * 10**17)  # Another digit still fits in 63 bits.
_TEN = np.uint64(10)
_LONGEST = 40
_ZERO, _MINUS, _PLUS, _A, _E, _Z = b"0-+aez"
_FULL_WIDTH = "\N{FULLWIDTH DIGIT ZERO}".encode()[0]


@extending.intrinsic  # type: ignore[untyped-decorator]
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return types.float64(a, b, c), lambda _context, builder, _type, args: builder.fma(*args)


@inline
def _scaled(digits: np.uint64, exponent: int) -> float:
    """The double nearest to digits * 10 ** exponent, for an exponent within `_POWERS`."""
    high, power = float(digits), float(_POWERS[abs(exponent)])
    rough = high * power if exponent > 0 else high / power
    if digits <= _EXACT:
        return rough
    low = float(np.int64(digits) - np.int64(high))
    if exponent > 0:
        return float(rough + (_fma(high, power, -rough) + low * power))
    return float(rough + (_fma(-rough, power, high) + low) / power)


@inline
def _number(text: Bytes, at: int, end: int, point: int) -> float:
    """The plain number in `text[at:end]`, or `UNREAD` for anything that needs more care."""
    sign = -1.0 if text[at] == _MINUS else 1.0
    at += text[at] == _MINUS
    first, mark, digits = at, -1, np.uint64(0)
    while at < end:
        digit = np.uint64(np.int64(text[at]) - _ZERO)
        if digit < _TEN and digits < _ROOM:
            digits = digits * _TEN + digit
        elif text[at] == point and mark < 0:
            mark = at
        else:
            break
        at += 1
    whole = (at if mark < 0 else mark) - first
    if at - first == (mark >= 0) or (whole > 1 and text[first] == _ZERO):
        return UNREAD
    exponent = 0 if mark < 0 else mark + 1 - at
    if at == end and mark < 0 and digits > _EXACT:
        return UNREAD
    if at < end:
        signed = at + 1 < end and (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        if text[at] | 32 != _E or not 0 < end - at - 1 - signed <= 3:
            return UNREAD
        written = 0
        for place in range(at + 1 + signed, end):
            digit = np.uint64(np.int64(text[place]) - _ZERO)
            if digit >= _TEN:
                return UNREAD
            written = written * 10 + int(digit)
        exponent += -written if text[at + 1] == _MINUS else written
    return sign * _scaled(digits, exponent) if abs(exponent) < len(_POWERS) else UNREAD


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
        cell.number = _number(text, cell.begin, cell.end, point)
        if cell.number != UNREAD:
            cell.end = cell.begin
            continue
        if _may_be_respelled(text, cell.begin, cell.end):
            remaining += 1
        else:
            cell.number = np.nan
    return remaining
