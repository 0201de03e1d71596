"""JSON in every spelling, and a comparison of the two ways of reading it, for tests and fuzzing."""

import json
import math
import struct
from decimal import Decimal

from streamclf.records.decode import parse_json, scan_json
from streamclf.records.payloads import Payloads

CHARACTERS = [*'ab.[]0 "\\/\n\t\0\x7f\x80\u07ff\u0800\ud7ff\uffff\U00010000\U0010ffff', "x" * 9]


def any_number(rng):
    double = struct.unpack("d", rng.randbytes(8))[0]
    usual = rng.gauss(0, 1) * 10.0 ** rng.randrange(-25, 25)
    halfway = (Decimal(usual) + Decimal(math.nextafter(usual, 0))) / 2
    whole = rng.choice([-1, 1]) * (2 ** rng.choice([0, 7, 53, 54, 63, 64]) + rng.randrange(-2, 3))
    spellings = [
        f"{usual!r}",
        f"{usual:.{rng.randrange(22)}{rng.choice('eEg')}}",
        f"{rng.gauss(0, 9):.{rng.randrange(9)}f}",
        f"{halfway:.{rng.randrange(15, 20)}e}",
        f"{double if math.isfinite(double) else 0.0!r}",
        f"{whole}{rng.choice(['', '', '.0', 'e0', '.5'])}",
        rng.choice(["0", "-0", "-0.0", "0e0", "-0E-5", "0.000000000000000000000012", "1e+007"]),
    ]
    return rng.choices(spellings, [8, 2, 8, 2, 1, 2, 1])[0]


def any_string(rng, sizes):
    text = "".join(rng.choices(CHARACTERS, k=rng.choice(sizes)))
    return json.dumps(text, ensure_ascii=rng.random() < 0.5).replace("/", rng.choice(["/", "\\/"]))


def any_json(rng, depth, kind=None):
    def spaced(text):
        return "".join([rng.choice(["", "", "", " ", "\t\r\n "]), text, rng.choice(["", "", " "])])

    items = range(rng.choice([0, 1, 2, 2, 3, 5]))
    match kind or rng.choice(["number", "number", "string", "word", *["list", "object"] * depth]):
        case "number":
            return spaced(any_number(rng))
        case "string":
            return spaced(any_string(rng, [0, 1, 5, 30]))
        case "word":
            return spaced(rng.choice(["true", "false", "null"]))
        case "list":
            return spaced(f"[{','.join(any_json(rng, depth - 1) for _ in items)}]")
    keys = (spaced(any_string(rng, [0, 1, 1, 2, 3, 3, 20])) for _ in items)
    return spaced("{" + ",".join(f"{key}:{any_json(rng, depth - 1)}" for key in keys) + "}")


def near_a_limit(rng):
    """Give a record with about the most depth, width, name or repetition of names there can be."""
    near = rng.randrange(-3, 3)
    items = [rng.choice([1, True, None, [], "s", 2**60])] * rng.choice([3, 12, 40, 400])
    return rng.choice([
        '{"a":' + "[" * (32 + near) + "1" + "]" * (32 + near) + "}",
        json.dumps(dict.fromkeys(range(4096 + near), 1)),
        json.dumps({"k" * (256 + near): rng.choice([1, None, [None], [1], {"": 2}])}),
        json.dumps({"k" * rng.randrange(30, 250): items}),
    ])  # fmt: skip


def any_record(rng):
    return (near_a_limit(rng) if rng.random() < 0.02 else any_json(rng, 3, "object")).encode()


def contents(batch):
    """Give all that a reader can learn from a batch, down to the bits of each number."""
    starts, cells, array = batch.records
    text, numbers = array.tobytes(), cells["number"].view("u8").tolist()
    found = [
        (key, text[name:name_end], number, text[begin:end])
        for (key, _, name, name_end, begin, end), number in zip(
            cells.tolist(), numbers, strict=True
        )
    ]
    return [(found[starts[r] : starts[r + 1]], batch.errors.get(r)) for r in range(len(batch))]


def assert_read_alike(payloads):
    scanned, parsed = contents(scan_json(Payloads.of(payloads))), contents(parse_json(payloads))
    for payload, ours, theirs in zip(payloads, scanned, parsed, strict=True):
        assert ours == theirs, payload
