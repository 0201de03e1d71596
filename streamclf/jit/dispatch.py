"""Calls to a kernel that skip numba's look at the arguments' types, 0.2 µs an array."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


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


def monomorphic(kernel: _Kernel) -> _Kernel:
    """Decorate a kernel whose arguments always have the same types, down to being contiguous.

    Only its first call looks at them. With bounds checks every call does, and other types raise.
    """
    entry: Callable[..., Any] | None = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or prepared(kernel, *arguments, strided=False)
        return entry(*arguments)

    def checked_call(*arguments: Any) -> Any:
        result = kernel(*arguments)
        if len(cast(Any, kernel).overloads) > 1:
            raise TypeError(f"{kernel.__name__} was called with other types than at first")
        return result

    return cast(_Kernel, checked_call if numba.config.BOUNDSCHECK else call)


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
