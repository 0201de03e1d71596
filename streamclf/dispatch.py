"""Calls to a kernel that skip numba's look at the arguments' types, 0.2 µs an array."""

from collections.abc import Callable
from typing import Any

import numba


def prepared(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """The kernel's machine code for arguments of exactly these types; it checks none of them.

    An array that is passed on its own, not in a tuple, may have any strides.
    """
    kinds = [numba.typeof(argument) for argument in arguments]
    loose = [
        kind.copy(layout="A") if isinstance(kind, numba.types.Array) else kind for kind in kinds
    ]
    entry: Callable[..., Any] = kernel.compile(tuple(loose))
    return entry
