"""Kernel routines that parse and format decimal numbers."""

import math

import numpy as np

from streamclf.jit import Bytes, inline, int64, routine
from streamclf.jit.fma import fma

EXACT = 2**53
"""Past this a float cannot hold every whole number, so such a number is kept as a string."""
ROOM = 24
"""No number that this module writes takes more bytes than this."""
MOST_DIGITS = 18
"""`read_digits` gives ten to this power for any longer number."""
POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])
"""The float that is nearest to each power of ten."""

_ZERO, _PLUS, _MINUS, POINT, _E = b"0+-.e"
_WHOLE_POWERS = np.array([10**exponent for exponent in range(20)], np.uint64)
_POWER_ERRORS = np.array([float(10**at - int(power)) for at, power in enumerate(POWERS)])
"""Each power of ten exceeds its float in `POWERS` by this much."""


@routine
def write_whole(out: Bytes, at: int, whole: np.uint64, negative: bool, decimals: int) -> int:
    """Write `whole / 10**decimals` at `out[at]`, and return where it ends."""
    ten = np.uint64(10)
    digits = decimals + 1
    while digits < len(_WHOLE_POWERS) and whole >= _WHOLE_POWERS[digits]:
        digits += 1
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
    """Write a number below 1e19 with the fewest decimals that give it back, 18 at most."""
    size = abs(number)
    for decimals in range(19):
        scaled = np.rint(size * POWERS[decimals])
        if scaled / POWERS[decimals] == size or scaled >= 1e18:
            break
    return write_whole(out, at, np.uint64(min(scaled, 1e19)), number < 0, decimals)


@inline
def _read_sign(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return 1 or -1, and where the digits start."""
    if at < end and (text[at] == _MINUS or text[at] == _PLUS):
        return (-1 if text[at] == _MINUS else 1), at + 1
    return 1, at


@inline
def scale_by_power_of_ten(mantissa: int, exponent: int) -> tuple[float, float]:
    """Give an estimate of `mantissa * 10**exponent`, and what to add to get the nearest float.

    This is double-double arithmetic: the rounding errors of the mantissa, the power and their
    product are each recovered.
    """
    size = min(abs(exponent), len(POWERS) - 1)
    high, power, power_error = float(mantissa), POWERS[size], _POWER_ERRORS[size]
    estimate = high * power if exponent > 0 else high / power
    if (mantissa <= EXACT and power_error == 0) or estimate == math.inf:
        return float(estimate), 0.0
    low = float(mantissa - int64(high))
    if exponent > 0:
        return estimate, float(fma(high, power, -estimate) + low * power + high * power_error)
    return estimate, float((fma(-estimate, power, high) + low - estimate * power_error) / power)


@inline
def read_number(text: Bytes, begin: int, end: int, codes: bool, point: int) -> float:
    """Parse `text[begin:end]`, whose decimal mark is `point`. Return NaN if it is no number.

    With `codes`, "007" and whole numbers past `EXACT` are names rather than numbers.
    """
    sign, first = _read_sign(text, begin, end)
    at, mark, mantissa, dropped = first, -1, 0, 0
    while at < end:
        digit = int64(text[np.uint64(at)]) - _ZERO
        if 0 <= digit <= 9:
            if mantissa < 10**17:  # One more digit still fits in 63 bits.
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
        direction, first = _read_sign(text, at + 1, end)
        if (text[at] | 32) != _E or not 0 < end - first <= 3:
            return math.nan
        power = 0
        for place in range(first, end):
            if not _ZERO <= text[place] <= _ZERO + 9:
                return math.nan
            power = power * 10 + (text[place] - _ZERO)
        exponent += direction * power
    estimate, correction = scale_by_power_of_ten(mantissa, exponent)
    return float(sign * (estimate + correction))


@inline
def read_digits(text: Bytes, begin: int, end: int) -> int:
    """Give the whole number that digits spell, or -1 unless there are some and nothing else."""
    number, are_digits = 0, begin < end
    for at in range(begin, end):
        digit = int64(text[np.uint64(at)]) - _ZERO
        are_digits &= 0 <= digit <= 9
        number = number * 10 + digit if at - begin < MOST_DIGITS else 10**MOST_DIGITS
    return number if are_digits else -1
