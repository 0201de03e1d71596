"""Bit counting in one instruction, which numba keeps among its private parts."""

from numba.cpython.unsafe.numbers import trailing_zeros

__all__ = ["trailing_zeros"]
