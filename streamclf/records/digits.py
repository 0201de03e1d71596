"""Numbers to and from their spellings, inside kernels."""

import math

import numpy as np

from streamclf.kernels import Bytes, inline, routine

EXACT = 2**53
"""Past this a float cannot hold every whole number, so such a number is kept as a string."""
ROOM = 24
"""The most bytes that a writer here needs."""

_ZERO, _PLUS, _MINUS, _POINT, _E = b"0+-.e"
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])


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
            out[place] = _POINT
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
def _is_digit(text: Bytes, at: int, end: int) -> bool:
    return bool(at < end and _ZERO <= text[at] <= _ZERO + 9)


@inline
def _sign(text: Bytes, at: int, end: int) -> tuple[int, int]:
    if at < end and (text[at] == _MINUS or text[at] == _PLUS):
        return (-1 if text[at] == _MINUS else 1), at + 1
    return 1, at


@routine
def read_number(text: Bytes, begin: int, end: int, codes: bool) -> float:
    """The number that `text[begin:end]` spells, or NaN. Exact to 15 digits.

    With `codes`, "007" and whole numbers past `EXACT` are names rather than numbers.
    """
    sign, at = _sign(text, begin, end)
    if codes and _is_digit(text, at + 1, end) and text[at] == _ZERO:
        return math.nan
    mantissa, exponent, digits, pointed = 0, 0, 0, False
    while _is_digit(text, at, end) or (at < end and text[at] == _POINT and not pointed):
        if text[at] == _POINT:
            pointed = True
        elif mantissa < 10**17:
            mantissa = mantissa * 10 + (text[at] - _ZERO)
            exponent -= pointed
            digits += 1
        else:
            exponent += not pointed
        at += 1
    if codes and at == end and not pointed and mantissa > EXACT:
        return math.nan
    if at < end and (text[at] | 32) == _E:
        direction, at = _sign(text, at + 1, end)
        power, first = 0, at
        while _is_digit(text, at, end) and at < first + 3:
            power, at = power * 10 + (text[at] - _ZERO), at + 1
        # A hexadecimal id such as 1234e567 is a name too.
        if at == first or (codes and digits > 1 and not pointed):
            return math.nan
        exponent += direction * power
    if at < end or not digits:
        return math.nan
    scale = _POWERS[min(abs(exponent), 308)]
    return float(sign * (mantissa * scale if exponent >= 0 else mantissa / scale))
