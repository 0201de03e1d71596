"""The three decorators that compile this package's hot loops.

Kernels run without the GIL and without numba's reference counting, so they cannot allocate or
return arrays: the caller owns every array. They have no closures or comprehensions either.

With `PLAIN_NUMBA=1` in the environment, only numba's documented options are used. The answers are
the same, but compiling and running take longer. That is the way out when a new release of numba
breaks `fast_compile`.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar, cast

import numba

from streamclf.jit.cache import SourceKeyedCache

_Function = TypeVar("_Function", bound=Callable[..., Any])

_KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_CALLEE_OPTIONS = dict(_KERNEL_OPTIONS)
if not os.environ.get("PLAIN_NUMBA"):
    from streamclf.jit import fast_compile

    _KERNEL_OPTIONS |= fast_compile.KERNEL_OPTIONS
    _CALLEE_OPTIONS |= fast_compile.CALLEE_OPTIONS


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and keep the machine code for later runs."""
    compiled = numba.njit(**_KERNEL_OPTIONS)(function)
    with suppress(RuntimeError):  # A function with no source file is compiled in every run.
        compiled._cache = SourceKeyedCache(function)
    return cast(_Function, compiled)


class _Callee:
    """It stands for a function until a kernel is compiled, which most runs never need."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function, self._options = function, options

    @cached_property
    def _dispatcher(self) -> Any:
        return numba.njit(**self._options, **_CALLEE_OPTIONS)(self._function)

    @property
    def _numba_type_(self) -> Any:
        return self._dispatcher._numba_type_


def routine(function: _Function) -> _Function:
    """Compile a function that only kernels call, which takes half the time."""
    return cast(_Function, _Callee(function))


def inline(function: _Function) -> _Function:
    """Compile a small `routine`, which is always inlined into its callers."""
    return cast(_Function, _Callee(function, forceinline=True))
