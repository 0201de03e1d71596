"""The window apart from its search structures, and the form in which that is saved."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, StructArray
from streamclf.models.knn.inverted_index import GROUP_POSTING, postings_of, tokens_of
from streamclf.models.knn.window import (
    CATEGORICAL,
    FORGOTTEN,
    NUMERIC,
    SCALE_MOMENTS,
    UNUSED,
    derive_scales,
    oldest_first,
)
from streamclf.models.moments import pack_into, packs_for, unpack, unpacked_dtype
from streamclf.persist.state import State

_SAVED_MOMENTS = unpacked_dtype(SCALE_MOMENTS, derived=("variance", "per_deviation", "per_range"))


class WindowContents(NamedTuple):
    """All that a window has learned, from which it can be laid out again at another size.

    The fields are those of `SlidingWindow` and `InvertedIndex`, without their spare slots.
    """

    learned: int
    kinds: NDArray[np.uint8]
    moments: StructArray
    labels: NDArray[np.int32]
    keys: NDArray[np.uint64]
    weights: Floats
    values: Floats
    postings: StructArray
    text_sizes: NDArray[np.int32]

    @classmethod
    def empty(cls) -> Self:
        return cls(
            learned=0,
            kinds=np.zeros(0, np.uint8),
            moments=np.zeros(0, SCALE_MOMENTS),
            labels=np.zeros(0, np.int32),
            keys=np.zeros(0, np.uint64),
            weights=np.zeros(0),
            values=np.zeros((0, 0)),
            postings=np.zeros(0, GROUP_POSTING),
            text_sizes=np.zeros(0, np.int32),
        )

    def arrays(self) -> dict[str, StructArray]:
        """Give the arrays to save: the examples oldest first, and the columns that are in use."""
        held = len(self.labels)
        by_age = oldest_first(self.learned, held)
        columns = _columns_in_use(self.kinds)
        return {
            "numeric": self.kinds[:columns] == NUMERIC,
            "categorical": self.kinds[:columns] == CATEGORICAL,
            "moments": unpack(self.moments, _SAVED_MOMENTS, columns),
            "labels": self.labels[by_age],
            "keys": self.keys[by_age],
            "weights": self.weights[by_age],
            "values": self.values[by_age, :columns],
            "text_sizes": self.text_sizes[by_age],
            "tokens": tokens_of(self.postings, self.learned - held),
        }

    @classmethod
    def read(cls, state: State, size: int, columns: int, classes: int) -> Self:
        """Reverse `arrays`, for a window of this `size` with room for so many columns and classes.

        The examples are numbered from zero again, which no answer depends on.
        """
        numeric, labels = state.array("numeric", np.bool_), state.array("labels", np.int32)
        (width,), (held,) = numeric.shape, labels.shape
        categorical = state.array("categorical", np.bool_, (width,))
        kinds = np.select([numeric, categorical], [NUMERIC, CATEGORICAL], UNUSED).astype(np.uint8)
        values = state.array("values", np.float64, (held, width))
        text_sizes = state.array("text_sizes", np.int32, (held,))
        tokens = state.array("tokens", np.uint32, (int(text_sizes.sum()),))
        used = _columns_in_use(kinds)
        if used > columns or np.isinf(values).any():
            raise ValueError("the window has a column or a value out of range")
        if ((labels < FORGOTTEN) | (labels >= classes) | (text_sizes < 0)).any():
            raise ValueError("the window has a label or a text's size out of range")
        moments = np.zeros(packs_for(used), SCALE_MOMENTS)
        pack_into(moments, state.array("moments", _SAVED_MOMENTS, (width,))[:used])
        derive_scales(moments)
        first = max(held - size, 0)
        return cls(
            learned=held - first,
            kinds=kinds[:used],
            moments=moments,
            labels=labels[first:],
            keys=state.array("keys", np.uint64, (held,))[first:],
            weights=state.array("weights", np.float64, (held,))[first:],
            values=np.ascontiguousarray(values[first:, :used]),
            postings=postings_of(tokens[text_sizes[:first].sum() :], text_sizes[first:]),
            text_sizes=text_sizes[first:],
        )


def _columns_in_use(kinds: NDArray[np.uint8]) -> int:
    """Count the columns through the last one that has had a value."""
    return int(np.flatnonzero(kinds != UNUSED).max(initial=-1)) + 1
