"""Many byte strings in one buffer, laid out as Arrow does, so that kernels can write them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamclf.jit import Bytes, Ints
from streamclf.records.batch import as_bytes

_encode_into = msgspec.json.Encoder().encode_into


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


def with_key(lines: Strings, ending: int, key: bytes, values: Iterable[tuple[int, Any]]) -> Strings:
    """Add a key to lines of JSON, before the `ending` bytes that close each object.

    `values` come by rising line, and one that is None is left out.
    """
    data, ends, opening = lines.data.data, (lines.offsets[1:] - ending).tolist(), b',"%s":' % key
    out, added, done = bytearray(), np.zeros(len(lines.offsets), np.int64), 0
    for line, value in values:
        if value is not None:
            out += data[done : ends[line]]
            out += opening
            _encode_into(value, out, -1)
            done = ends[line]
            added[line + 1] = len(out) - done
    out += data[done:]
    return Strings(np.frombuffer(out, np.uint8), lines.offsets + np.maximum.accumulate(added))
