"""What opening the envelopes of a batch gives."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamclf.records.batch import Cells, side_by_side
from streamclf.records.decode import from_json
from streamclf.records.named_cells import spread

NO_RECORD = "is a deletion or a notice, which holds no record"
"""A row with this error is passed over. Nothing is wrong with it, so it is not rejected."""


class Opened(NamedTuple):
    inner: Cells
    """These are the records themselves."""
    outer: Cells
    """These are the envelopes' own fields. Each is used only if a setting names it."""
    errors: dict[int, str]

    def with_documents(self, field: str, documents: Mapping[int, bytes]) -> "Opened":
        """Add the records that a field of their envelopes held as a string of JSON, by row."""
        if not documents:
            return self
        rows = sorted(documents)
        parsed = from_json([documents[row] for row in rows])
        records = spread(parsed.records, np.array(rows), len(self.inner.starts) - 1)
        errors = {rows[at]: f"{field!r}: {reason}" for at, reason in parsed.errors.items()}
        return Opened(side_by_side(self.inner, records), self.outer, errors | self.errors)
