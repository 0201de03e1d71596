"""Values as small whole numbers, free of units and outliers, for any member to read."""

import numpy as np

from streamclf.jit import struct_dtype

NUMBER, KNOWN_CATEGORY, UNKNOWN_CATEGORY = range(3)
"""The kinds of value. A category that was never learned is no evidence."""

CODE_RANGE = 8191
"""A field's usual numbers have *quantile codes* within this of zero, and outliers within twice."""

CATEGORY_SLOTS = 1 << 13
"""How many categories are known at once, over all fields."""

ENCODED_VALUE = struct_dtype(
    column=np.int32,
    slot=np.int32,  # a category's, or -1; an unknown category that has one has just been given it
    gate=np.float32,  # how relevant the field seems, from 0.4 to 1.2
    code=np.int16,  # a number's quantile code, or 15 bits of a category's hash
    kind=np.uint8,
)
