"""Calls to a kernel that skip numba's look at the arguments' types, up to 40 µs for a plan."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numba

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


def monomorphic(kernel: _Kernel) -> _Kernel:
    """Wrap a kernel whose arguments always have the same types, down to being contiguous.

    Only the first call looks at them. With bounds checks every call does, and new types raise.
    """
    entry: Callable[..., Any] | None = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or prepared(kernel, *arguments)
        return entry(*arguments)

    def checked_call(*arguments: Any) -> Any:
        nonlocal entry
        variants = len(cast(Any, kernel).overloads)
        result = kernel(*arguments)
        if entry and len(cast(Any, kernel).overloads) > variants:
            raise TypeError(f"{kernel.__name__} was called with other types than at first")
        entry = kernel
        return result

    chosen = checked_call if numba.config.BOUNDSCHECK else call
    return cast(_Kernel, wraps(kernel, updated=())(chosen))


def prepared(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """Give a kernel's machine code for arguments of exactly these types; it checks none of them."""
    dispatcher = kernel if hasattr(kernel, "compile") else kernel.__wrapped__
    entry: Callable[..., Any] = dispatcher.compile(tuple(map(numba.typeof, arguments)))
    return entry
