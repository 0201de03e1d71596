import json
import tracemalloc

import pytest

from streamclf.records.decode import from_json, from_objects
from streamclf.records.json_size import has_more_items
from streamclf.web.bodies import split_records
from streamclf.web.replies import RefusalError


def test_items_are_counted_outside_strings():
    text = json.dumps({"a": [1, 2, {"b": 'x,[{\\",,,'}], "c": "\\"}).encode()
    assert has_more_items(text, 5)
    assert not has_more_items(text, 6)
    assert not has_more_items(b'["' + b'\\",' * 100, 5)


@pytest.mark.parametrize("start", [b'{"a":[', b'{"b":NaN,"a":['])
def test_a_flood_of_empty_objects_is_refused_unparsed(start):
    flood = start + b"{}," * 1_000_000 + b"{}]}"
    from_json([b'{"a":1}'])
    tracemalloc.start()
    errors = from_json([b'{"a":1}', flood]).errors
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert errors == {1: "more than 65536 values, lists and objects"}
    assert peak < len(flood)


def test_a_request_of_millions_of_values_is_refused():
    with pytest.raises(RefusalError, match="send fewer"):
        split_records(bytearray(b'[{"b":NaN,"a":[' + b"0," * 2_000_000 + b"0]}]"), 10)


def test_names_cannot_multiply_the_size_of_a_record():
    costly = [{"k" * 200: [[[[[]]]]] * 3000}, {"k" * 200: [0] * 4000}]
    usual = [{"k" * 50: [0] * 4000}, {"k" * 200: [0] * 10}, {"k" * 80: [0.5] * 1000}]
    batch = from_objects(costly + usual)
    assert batch.errors == dict.fromkeys(
        [0, 1], "has too many nested values under long names; shorten the names"
    )
