"""The types of the arrays that kernels work on."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
StructArray = NDArray[Any]
"""An array whose dtype came from `struct_dtype`."""
Struct = Any
"""One element of a `StructArray`. It is a view: setting a field changes the array."""

int64 = cast(Callable[[Any], int], np.int64)
"""Widens an argument. numba compiles a callee again for each narrower type and each constant."""


def struct_dtype(**fields: Any) -> np.dtype[Any]:
    """Define an aligned struct whose fields are attributes, both in kernels and in Python."""
    # This is what `np.record` does, at a tenth of its cost.
    getters = {name: property(itemgetter(name)) for name in fields}
    scalar = type("Struct", (np.void,), getters | {"__setattr__": np.void.__setitem__})
    return np.dtype((scalar, np.dtype(list(fields.items()), align=True)))


def is_ours(named_tuple: Any) -> bool:
    """Say whether numba's type is of a tuple of ours. Others keep numba's calling convention."""
    return bool(named_tuple.instance_class.__module__.startswith("streamclf."))
