"""How a model tells which of the examples that it holds whole have been erased."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamclf.features.signatures import Signatures
from streamclf.jit import Floats


@dataclass
class Erased:
    """The examples with these keys, and those whose values meet every condition."""

    keys: NDArray[np.uint64]
    """Those of the examples that are found by their values are added."""
    conditions: Sequence[Sequence[tuple[int, float]]] = ()
    """Each lists columns with a value for each, and is met by any one of them."""
    cleared: NDArray[np.uint64] | None = None
    """If events were sought by a field, these are the keys of those that are known not to match."""
    signatures: Sequence[Signatures] = ()
    """The conditions and the tenant again: a signature meets each if it covers any row."""

    def possibly_among(self, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Mark the erased ones, and those of which nothing else is known any longer."""
        found = self.among(keys)
        return found if self.cleared is None else found | ~np.isin(keys, self.cleared)

    def among_signed(self, keys: NDArray[np.uint64], signatures: Signatures) -> NDArray[np.bool_]:
        """Mark the erased ones. A signature can match by chance, so it is the last resort."""
        found = self.possibly_among(keys)
        for ways in self.signatures:
            found &= (signatures[:, None] & ways == ways).all(axis=2).any(axis=1)
        self.keys = np.union1d(self.keys, keys[found])
        return self.among(keys)

    def among(
        self, keys: NDArray[np.uint64], values: Floats | None = None, columns: Sequence[int] = ()
    ) -> NDArray[np.bool_]:
        """Mark the erased ones of some examples, whose `values` are by example and column.

        If the values are those of only some `columns`, these must include the conditions'.
        """
        found = np.isin(keys, self.keys)
        if values is None or not self.conditions:
            return found
        meets_all = np.ones(len(keys), np.bool_)
        for condition in self.conditions:
            meets = np.zeros(len(keys), np.bool_)
            for column, value in condition:
                if (place := columns.index(column) if columns else column) < values.shape[1]:
                    meets |= values[:, place] == values.dtype.type(value)
            meets_all &= meets
        self.keys = np.union1d(self.keys, keys[meets_all])
        return found | meets_all
