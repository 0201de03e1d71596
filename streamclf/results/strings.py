"""Many byte strings in one buffer, laid out as Arrow does, so that kernels can write them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamclf.jit import Bytes, Ints
from streamclf.records.batch import as_bytes


class Strings(NamedTuple):
    """String `i` is `data[offsets[i]:offsets[i + 1]]`."""

    data: Bytes
    offsets: Ints

    @classmethod
    def of(cls, strings: Sequence[bytes]) -> "Strings":
        return cls(as_bytes(b"".join(strings)), np.cumsum([0, *map(len, strings)]))

    def tolist(self) -> list[bytes]:
        data, offsets = self.data.tobytes(), self.offsets.tolist()
        return [data[begin:end] for begin, end in pairwise(offsets)]
