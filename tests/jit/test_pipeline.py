"""Kernels give what the same functions give as plain Python."""

from typing import NamedTuple

import numpy as np
from numpy.testing import assert_array_equal

from streamclf.jit import inline, kernel, routine, struct_dtype

PAIR = struct_dtype(low=np.int16, high=np.float64)


def _compiled_or_not(kernel, routine, inline):
    @inline
    def clamp(value, low, high):
        return max(low, min(value, high))

    @routine
    def shift(tables, by):
        for row in range(len(tables.grid)):
            tables.grid[row, -1] += by * tables.grid[np.uint64(row), 0] ** 2

    @kernel
    def run(tables, count):
        while count > 0:  # The loop begins the function, and assigns to an argument.
            count -= 1
            tables.pairs[count].low = clamp(count * 3, 2, 7)
            tables.pairs[count].high = max(tables.grid[count, 1], count, 0.5)
            tables.narrow[-1 - count] = tables.pairs[count].high
        tables.pairs[0] = tables.pairs[-1]
        shift(tables, 2)
        shift(tables, 3)

    return run


class Tables(NamedTuple):
    grid: np.ndarray
    pairs: np.ndarray
    narrow: np.ndarray


Tables.__module__ = "streamclf.jit"  # Only the package's own tuples are passed whole.


def _tables():
    grid = np.random.default_rng(0).integers(-8, 8, (4, 6)).astype(float)[:, ::2]
    return Tables(grid, np.zeros(4, PAIR), np.zeros(4, np.int32))


def test_indexing_extremes_and_named_tuples_match_python():
    def as_it_is(function):
        return function

    compiled, plain = _tables(), _tables()
    _compiled_or_not(_uncached, routine, inline)(compiled, 4)
    _compiled_or_not(as_it_is, as_it_is, as_it_is)(plain, 4)
    for ours, theirs in zip(compiled, plain, strict=True):
        assert_array_equal(ours, theirs)


def _uncached(function):
    """A closure's machine code cannot be saved."""
    function.__code__ = function.__code__.replace(co_filename="<closure>")
    return kernel(function)


class Nested(NamedTuple):
    tables: Tables
    scale: float
    nothing: None
    sums: np.ndarray


Nested.__module__ = "streamclf.jit"


def test_nested_tuples_scalars_and_ranges_of_every_direction_match_python():
    def add_up(given):
        grid = given.tables.grid
        for at, (begin, end, step) in enumerate(((0, 4, 1), (3, -5, -1), (-4, 3, 3), (2, 2, 1))):
            for row in range(begin, end, step):
                given.sums[at] += given.scale * grid[row, 1] + grid.size

    compiled, plain = (Nested(_tables(), 0.5, None, np.zeros(4)) for _ in range(2))
    add_up(plain)
    _uncached(add_up)(compiled)
    assert plain.sums[:3].all()
    assert_array_equal(compiled.sums, plain.sums)


class Rows(NamedTuple):
    values: np.ndarray
    scale: float


Rows.__module__ = "streamclf.jit"


def test_a_callee_gets_the_tuple_of_each_call_whether_given_nested_or_made():
    def build(kernel, routine):
        @routine
        def last_of(tables):
            return tables.grid[-1, -1]

        @routine
        def spread(one, other):
            return one.scale * one.values[0] - other.scale * other.values[-1]

        @kernel
        def run(given):
            before = Rows(given.tables.grid[0], 1.0)
            for row in range(1, 4):
                now = Rows(given.tables.grid[row], last_of(given.tables) + row)
                given.sums[row], before = spread(now, before), now

        return run

    compiled, plain = (Nested(_tables(), 0.5, None, np.zeros(4)) for _ in range(2))
    build(_uncached, routine)(compiled)
    build(lambda function: function, lambda function: function)(plain)
    assert len(set(plain.sums)) == 4
    assert_array_equal(compiled.sums, plain.sums)
