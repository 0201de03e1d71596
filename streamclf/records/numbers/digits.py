"""Numbers to and from their spellings, inside kernels."""

import math
from typing import Any

import numpy as np
from numba import extending, types

from streamclf.jit import Bytes, inline, int64, routine

EXACT = 2**53
"""Past this a float cannot hold every whole number, so such a number is kept as a string."""
ROOM = 24
"""The most bytes that a writer here needs."""

_ZERO, _PLUS, _MINUS, POINT, _E = b"0+-.e"
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])
_POWER_ERRORS = np.array([float(10**at - int(power)) for at, power in enumerate(_POWERS)])


@routine
def write_whole(out: Bytes, at: int, whole: np.uint64, negative: bool, decimals: int) -> int:
    """Spell `whole / 10**decimals` at `out[at]`; returns the end."""
    ten = np.uint64(10)
    digits, rest = 1, whole // ten
    while rest:
        digits, rest = digits + 1, rest // ten
    digits = max(digits, decimals + 1)
    if negative:
        out[at] = _MINUS
        at += 1
    end = at + digits + (decimals > 0)
    for place in range(end - 1, at - 1, -1):
        if decimals and place == end - 1 - decimals:
            out[place] = POINT
        else:
            out[place] = np.uint64(_ZERO) + whole % ten
            whole //= ten
    return end


@routine
def write_number(out: Bytes, at: int, number: float) -> int:
    """Spell a number below 1e19 with the fewest decimals that give it back, 18 at most."""
    size = abs(number)
    for decimals in range(19):
        scaled = np.rint(size * _POWERS[decimals])
        if scaled / _POWERS[decimals] == size or scaled >= 1e18:
            break
    return write_whole(out, at, np.uint64(min(scaled, 1e19)), number < 0, decimals)


@inline
def _sign(text: Bytes, at: int, end: int) -> tuple[int, int]:
    if at < end and (text[at] == _MINUS or text[at] == _PLUS):
        return (-1 if text[at] == _MINUS else 1), at + 1
    return 1, at


@extending.intrinsic  # type: ignore[untyped-decorator]
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return types.float64(a, b, c), lambda _context, builder, _type, args: builder.fma(*args)


@inline
def _scaled(mantissa: int, exponent: int) -> float:
    """The float nearest to `mantissa * 10**exponent`, by carrying each rounding's error."""
    size = min(abs(exponent), len(_POWERS) - 1)
    high, power, lost = float(mantissa), _POWERS[size], _POWER_ERRORS[size]
    rough = high * power if exponent > 0 else high / power
    if (mantissa <= EXACT and lost == 0) or rough == math.inf:
        return float(rough)
    low = float(mantissa - int64(high))
    if exponent > 0:
        return float(rough + (_fma(high, power, -rough) + low * power + high * lost))
    return float(rough + (_fma(-rough, power, high) + low - rough * lost) / power)


@inline
def read_number(text: Bytes, begin: int, end: int, codes: bool, point: int) -> float:
    """The number that `text[begin:end]` spells with this decimal `point`, or NaN.

    With `codes`, "007" and whole numbers past `EXACT` are names rather than numbers.
    """
    sign, first = _sign(text, begin, end)
    at, mark, mantissa, dropped = first, -1, 0, 0
    while at < end:
        digit = int64(text[np.uint64(at)]) - _ZERO
        if 0 <= digit <= 9:
            if mantissa < 10**17:
                mantissa = mantissa * 10 + digit
            else:
                dropped += 1
        elif digit == point - _ZERO and mark < 0:
            mark = at
        else:
            break
        at += 1
    digits, whole = at - first - (mark >= 0), (at if mark < 0 else mark) - first
    if not digits or (codes and whole > 1 and text[first] == _ZERO):
        return math.nan
    # A hexadecimal id such as 1234e567 is a name too.
    if codes and mark < 0 and (mantissa > EXACT or (at < end and digits > 1)):
        return math.nan
    exponent = dropped + whole - digits
    if at < end:
        direction, first = _sign(text, at + 1, end)
        if (text[at] | 32) != _E or not 0 < end - first <= 3:
            return math.nan
        power = 0
        for place in range(first, end):
            if not _ZERO <= text[place] <= _ZERO + 9:
                return math.nan
            power = power * 10 + (text[place] - _ZERO)
        exponent += direction * power
    return float(sign * _scaled(mantissa, exponent))
