import json
import math

import numpy as np

from streamclf.records.decode import from_json, from_objects
from tests.support import batch_of


def cells_of(batch, row):
    starts, cells, text = batch.records
    return [
        (
            text[cell.name : cell.name_end].tobytes().decode(),
            text[cell.begin : cell.end].tobytes().decode()
            if math.isnan(cell.number)
            else cell.number,
        )
        for cell in cells[starts[row] : starts[row + 1]]
    ]


def flattened(value, name=None):
    if isinstance(value, dict):
        inner = [(key if name is None else f"{name}.{key}", item) for key, item in value.items()]
    elif isinstance(value, list):
        inner = [(name + ("[]" if isinstance(x, str) else f".{n}"), x) for n, x in enumerate(value)]
    elif isinstance(value, bool) or (isinstance(value, int) and abs(value) > 2**53):
        return [(name, json.dumps(value))]
    else:
        return [] if value is None else [(name, value)]
    return [cell for key, item in inner for cell in flattened(item, key)]


def any_json(rng, depth):
    kind = rng.integers(7 if depth else 5)
    size = int(rng.choice([0, 1, 3, 20])) if depth < 2 else 3
    if kind == 5:
        return [any_json(rng, depth - 1) for _ in range(size)]
    if kind == 6:
        return {f"k{n}é": any_json(rng, depth - 1) for n in range(size)}
    whole = int(rng.choice([-1, 1])) * (2 ** int(rng.integers(64)) - int(rng.integers(2)))
    return [None, bool(rng.integers(2)), whole, rng.normal(), "ü\n" * int(rng.integers(200))][kind]


def test_flattening_matches_a_recursive_walk(rng):
    records = [{"a": any_json(rng, 3), "b": any_json(rng, 2)} for _ in range(300)]
    for batch in (batch_of(records), from_objects(records)):
        assert not batch.errors
        assert [cells_of(batch, row) for row in range(300)] == list(map(flattened, records))


def test_what_python_programs_write_is_read():
    batch = from_json([b'{"a": NaN, "b": "x\\ud83d"}', b'\xef\xbb\xbf{"a": 1}'])
    assert [cells_of(batch, 0)[1], *cells_of(batch, 1)] == [("b", "x?"), ("a", 1.0)]
    objects = from_objects([{1: np.float32(0.5), "b": np.array([2]), "c": np.True_}])
    assert cells_of(objects, 0) == [("1", 0.5), ("b.0", 2.0), ("c", "true")]


def test_infinity_is_spelled_as_in_a_table():
    batch = from_json([b'{"a": Infinity, "b": -Infinity, "c": 1e999}'])
    assert cells_of(batch, 0) == [("a", "inf"), ("b", "-inf"), ("c", "inf")]
    assert cells_of(from_objects([{"a": -math.inf}]), 0) == [("a", "-inf")]
