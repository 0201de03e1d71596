import json
import random

import numpy as np
import pytest

from scripts.json_samples import any_number, any_record, assert_read_alike, contents
from streamclf.records import decode
from streamclf.records.payloads import Payloads

BAD_VALUES = [
    *b"01|-01|1.|.5|-|+1|1e|1e+|1.e3|0x1|1e400|1e0001|NaN|-Infinity|1 2|1,|\x0c1|".split(b"|"),
    *b"tru|nul|falsy|True|[|[1,]|[,1]|[1}|{]|{1:1}".split(b"|"),
    *rb'"|"\"|"\x"|"\u12"|"\u12g4"|"\ud83d"|"\ude00"|"\ud83d\u0041"'.split(b"|"),
    *b'"\0"|"\n"|"\x80"|"\xc2"|"\xf8"|"\xed\xa0\x80"|"\xf4\x90\x80\x80"'.split(b"|"),
    *b'"\xc0\xaf"|"\xe0\x80\xaf"'.split(b"|"),
]


def test_every_spelling_gives_the_cells_that_msgspec_does():
    rng = random.Random(0)
    assert_read_alike([any_record(rng) for _ in range(1500)])


def test_numbers_have_the_same_bits():
    rng = random.Random(0)
    assert_read_alike([b'{"x":%b}' % any_number(rng).encode() for _ in range(10_000)])


def test_what_is_not_json_is_refused_for_the_same_reason():
    whole = [b"", b" ", b"{}", b"[]", b"1", b'{"a":1}}', b'{"a":1}\0', b'{"a"}', b'{"a":1}{"b":2}']
    assert_read_alike([*whole, *(b'{"a":%b}' % value for value in BAD_VALUES)])


def test_a_record_that_is_cut_short_does_not_run_into_the_next():
    record = '{"a": [1.5e3, true, {"é": "\\ud83d\\ude00\\n"}], "b": null}'.encode()
    assert_read_alike([part for at in range(len(record)) for part in (record[:at], record[at:])])


def test_a_repeated_key_has_its_last_value():
    values = [b"1", b"null", b"[2]", b'{"b":3}', b'{"b":1,"\\u0062":null}']
    assert_read_alike([b'{"a":%b,"c":0,"a":%b}' % (x, y) for x in values for y in values])


def test_ordinary_records_become_no_python_objects(monkeypatch, rng):
    monkeypatch.setattr(decode, "parse_json", lambda payloads: pytest.fail(repr(payloads[0])))
    records = [
        {"id": 2**62 + n, "x": x, "to": {"tags": ["é😀\n", x * 1e-9, None, {}]}, "new": n > 9}
        for n, x in enumerate(rng.normal(size=500).tolist())
    ]
    for options in ({}, {"ensure_ascii": False, "indent": 2}):
        batch = decode.from_json([json.dumps(record, **options).encode() for record in records])
        assert contents(batch) == contents(decode.from_objects(records))


def test_payloads_may_be_a_part_of_their_data():
    payloads = Payloads(b'xx{"a":1}{{"b":2}yy', np.array([2, 9, 10, 17]))
    assert (payloads[-1], payloads[:2]) == (b'{"b":2}', [b'{"a":1}', b"{"])
    assert contents(decode.scan_json(payloads)) == contents(decode.parse_json(list(payloads)))
