"""Payloads that lie end to end, as they are fetched and journaled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from streamclf.jit import Ints


@dataclass(frozen=True, eq=False)
class Payloads(Sequence[bytes]):
    """Payload `r` is `data[offsets[r]:offsets[r + 1]]`, and is cut out only if it is asked for."""

    data: bytes
    offsets: Ints

    @classmethod
    def of(cls, payloads: Sequence[bytes | None]) -> Self:
        """Join payloads, unless they are joined already. A null one becomes empty."""
        if isinstance(payloads, cls):
            return payloads
        present = [payload or b"" for payload in payloads]
        lengths = np.fromiter(map(len, present), np.int64, len(present))
        return cls(b"".join(present), np.concatenate([[0], lengths.cumsum()]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return list(self)[row]
        return self.data[self.offsets[:-1][row] : self.offsets[1:][row]]

    def __iter__(self) -> Iterator[bytes]:
        return (self.data[begin:end] for begin, end in pairwise(self.offsets.tolist()))
