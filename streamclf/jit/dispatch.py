"""Calls to a kernel that skip numba's look at the arguments' types, 0.2 µs an array."""

from collections.abc import Callable
from typing import Any

import numba


def prepared(kernel: Any, *arguments: Any, strided: bool = True) -> Callable[..., Any]:
    """The kernel's machine code for arguments of exactly these types; it checks none of them.

    If `strided`, an array that is passed on its own, not in a tuple, may have any strides.
    """
    kinds = [
        kind.copy(layout="A") if strided and isinstance(kind, numba.types.Array) else kind
        for kind in map(numba.typeof, arguments)
    ]
    entry: Callable[..., Any] = kernel.compile(tuple(kinds))
    return entry


class Prepared:
    """A kernel that is `prepared` at its first call, and again after each `reset`."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self.reset()

    def reset(self) -> None:
        """The arguments' types are about to change."""
        self.call: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: Any) -> Any:
        self.call = prepared(self._kernel, *arguments)
        return self.call(*arguments)
