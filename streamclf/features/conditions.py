"""Finding the events whose field has a value, whichever type the encoder gave that value."""

import math
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.features import events
from streamclf.features.columns import Columns
from streamclf.features.events import Events
from streamclf.features.type_inference import category_code, number_hash, string_hash
from streamclf.jit import Bytes, int64, kernel
from streamclf.records.batch import as_bytes, field_key
from streamclf.records.numbers.digits import POINT, read_number


class Condition(msgspec.Struct, frozen=True):
    """A field has a value. Only a number can be read back from this; a string is hashed."""

    field: int
    """The key of the field's numbers."""
    number: float | None
    codes: list[float]
    """The value as a category, a whole text or a tag. A code stands for the field as well."""

    @classmethod
    def of(cls, field: str, value: str) -> Self:
        """Take a value as it is typed, so that 42 is both the number and the string."""
        text, key = as_bytes(value.strip().encode()), field_key(field)
        number, *codes = _read(key, text)
        _, *in_list = _read(field_key(f"{field}[]"), text)
        known = [code for code in codes + in_list if not math.isnan(code)]
        return cls(int(key & ~events.TYPE_BITS), None if math.isnan(number) else number, known)

    def met_by(self, held: Events) -> NDArray[np.bool_]:
        """Mark the events that have the value."""
        filled = events.filled_arrays(held)
        head, features = filled["head"], filled["features"]
        values = np.ascontiguousarray(features["value"])
        equal = np.isin(values, self.codes)
        if self.number is not None:
            equal |= (values == self.number) & (features["key"] == np.uint64(self.field))
        found = np.flatnonzero(equal)
        return np.searchsorted(found, head["first"]) < np.searchsorted(found, head["last"])

    def features(self) -> list[tuple[int, float]]:
        """List the numbers and categories that the value can be, each as a key and a value."""
        numbers = [] if self.number is None else [(self.field, self.number)]
        return numbers + [(self.field | int(events.CATEGORY), code) for code in self.codes]

    def in_columns(self, table: Columns) -> list[tuple[int, float]]:
        """List the ways in which a model can hold the value, each as a column and a number."""
        columns, ways = table.columns[: table.sizes[0].width], []
        for key, value in self.features():
            own = (columns["key"] == np.uint64(key)) & (columns["uses"] > 0)
            ways += [(column, value) for column in np.flatnonzero(own).tolist()]
        return ways


@kernel
def _read(field: np.uint64, text: Bytes) -> tuple[float, float, float]:
    """Give a value as a number, as the code of that number, and as the code of its string."""
    start, end = int64(0), len(text)
    number = read_number(text, start, end, end > 0, POINT)
    of_number = math.nan if math.isnan(number) else category_code(field, number_hash(number))
    return number, of_number, category_code(field, string_hash(text, start, end))
