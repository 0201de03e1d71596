"""The role of a field, which tells the encoder's kernel what to do with its values."""

import numpy as np

from streamclf.jit import Bytes, StructArray, int64, routine, struct_dtype
from streamclf.jit.hashing import SEED, extend

# The kernel tests ranges of roles, so their order matters. These give features.
INFERRED = 1  # each value is whatever it looks like
NUMERIC = 2
KEY = 3  # a number stays one, and a string is a category however long it is
CATEGORICAL = 4
TEXT = 5
# These give none.
IGNORED = 6
ID = 7
LABEL = 8
GENERATED_FLAG = 9  # the field `records.batch.GENERATED`
MISPLACED = 10  # a field inside one of the three above, which must be single values

DECLARATION = struct_dtype(
    key=np.uint64,  # the key of a field that the settings name
    role=np.int64,
    kind=np.int64,  # the number of its `FieldKind`, from 1, or 0 if it has none
)

_DOT, _OPEN, _CLOSE = b".[]"


@routine
def resolve(declared: StructArray, text: Bytes, begin: int, end: int) -> tuple[int, int]:
    """Give the role and the kind of the dotted name `text[begin:end]`.

    They are the name's own, or else those of the nearest declared object around it. The strings of
    a list are one text, since a record has only one category for a field.
    """
    role, kind, key = int64(INFERRED), int64(0), SEED
    for at in range(begin, end + 1):
        if at == end or text[at] == _DOT or text[at] == _OPEN:
            for entry in declared:
                if entry.key == key:
                    role = MISPLACED if at < end and entry.role >= ID else entry.role
                    kind = entry.kind
        if at < end:
            key = extend(key, text[at])
    in_list = end - begin > 2 and text[end - 2] == _OPEN and text[end - 1] == _CLOSE
    return TEXT if in_list and (role == INFERRED or KEY <= role <= CATEGORICAL) else role, kind
