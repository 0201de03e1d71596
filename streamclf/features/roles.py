"""What the settings say that each field is."""

import numpy as np

from streamclf.config.stream import FieldsConfig
from streamclf.jit import Bytes, StructArray, routine, struct_dtype
from streamclf.jit.hashing import SEED, extend
from streamclf.records.batch import GENERATED, field_key

UNRESOLVED, INFERRED, NUMERIC, CATEGORICAL, TEXT, MAIL, IGNORED, ID, LABEL, MARK, NESTED = range(11)

_DECLARED = struct_dtype(key=np.uint64, role=np.int64)
_DOT, _OPEN, _CLOSE = b".[]"


def declare(fields: FieldsConfig) -> StructArray:
    """The table that `resolve` reads."""
    groups = {
        IGNORED: [*fields.ignore, *filter(None, [fields.time])],
        NUMERIC: fields.numeric,
        CATEGORICAL: fields.categorical,
        TEXT: fields.text,
        MAIL: fields.mail,
        ID: [fields.id],
        LABEL: [fields.label],
        MARK: [GENERATED],
    }
    roles = {name: role for role, names in groups.items() for name in names}
    return np.array([(field_key(name), role) for name, role in roles.items()], _DECLARED)


@routine
def resolve(declared: StructArray, text: Bytes, begin: int, end: int) -> int:
    """The role of a dotted name: its own, or else that of the nearest object around it."""
    role, key = INFERRED, SEED
    for at in range(begin, end + 1):
        if at == end or text[at] == _DOT or text[at] == _OPEN:
            for entry in declared:
                if entry.key == key:
                    role = NESTED if at < end and entry.role >= ID else entry.role
        if at < end:
            key = extend(key, text[at])
    in_list = end - begin > 2 and text[end - 2] == _OPEN and text[end - 1] == _CLOSE
    return TEXT if in_list and (role == INFERRED or role == CATEGORICAL) else role
