"""Picking format 1's arrays, which were one flat table of dotted names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


def under(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """Give the arrays whose names begin with `prefix` and a dot, without that beginning."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def renamed(structs: NDArray[Any], **new_names: str) -> NDArray[Any]:
    """Give the same structs, with some fields renamed as `old="new"`."""
    fields: Mapping[str, Any] = structs.dtype.fields or {}
    if missing := new_names.keys() - fields.keys():
        raise KeyError(min(missing))
    return structs.view(
        {
            "names": [new_names.get(name, name) for name in fields],
            "formats": [field[0] for field in fields.values()],
            "offsets": [field[1] for field in fields.values()],
            "itemsize": structs.itemsize,
        }
    )


def structs(**columns: Any) -> NDArray[Any]:
    """Make an array of structs from columns of one length."""
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    length = len(next(iter(arrays.values())))
    joined = np.zeros(length, [(name, array.dtype) for name, array in arrays.items()])
    for name, array in arrays.items():
        joined[name] = array
    return joined
