"""Feeds damaged input to the project's own parsers, with bounds checks compiled into the kernels.

    python scripts/fuzz.py [TARGET...] [--cases N] [--seed N]

An input must be read, or refused with the error that its callers expect. Case `n` has the seed
`seed + n`, so a failure repeats with its own seed and `--cases 1`.
"""

import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # numba reads this when it is imported.

import argparse
import copy
import json
import random
import struct
import sys
import tempfile
import traceback
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from aiokafka.codec import gzip_encode, lz4_encode, snappy_encode, zstd_encode
from aiokafka.errors import CorruptRecordException
from aiokafka.record.util import calc_crc32c

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts import json_samples
from streamclf.config import Config
from streamclf.config.sources import validate
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.features.encoder import Encoder
from streamclf.files.file_stream import FileStream
from streamclf.files.implied_settings import config_for
from streamclf.kafka.client import record_batches
from streamclf.persist import container
from streamclf.persist.snapshot import Snapshot
from streamclf.records.decode import from_json, from_objects

PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"',;:.-+%?#\\{}[]0e\x7f\x80\xc2\xff"),
    *b"\r\n|\xc2\xa0|\xef\xbb\xbf|1e999|NaN|-Infinity|null|\\ud83d|99999999999999999999".split(
        b"|"
    ),
    b"x" * 300,
]
TEXTS = {
    "csv": b'id,x,date,note,label\n1,1.5,45292,"a, ""b""\nc",yes\n2,"1.234,5",31/01/2024,$5,no\n',
    "arff": b"@relation r\n@attribute x real\n@attribute 'a b' {1,2,'c\\'d'}\n@attribute y {p,q}\n"
    b"@data\n1.5,'c\\'d',p,\n?,2,q,{3}\n",
    "sparse_arff": b"@relation r\n@attribute x real\n@attribute s string\n@attribute y {p,q}\n"
    b"@data\n{0 1.5,1 'a b',2 q}\n{0 ?}\n",
    "libsvm": b"+1 qid:1 1:0.5 7:-2e1 # a\n-1 2:1 40000:3\n1 9:17 90:2\n",
    "json": b'[{"id": 1, "a": {"b": [1, "x y", true]}, "label": "p"},\n'
    b'{"_sparse": "a:2 b", "c": -1e9}]',
    "mbox": b"From a Mon Jan  1 00:00:00 2024\nX-Mozilla-Status: 0001\nDate: 1 Jan 2024 10:00\n"
    b"Content-Type: text/html\n\n<a href=b>c</a>\n\nFrom \nSubject: =?utf-8?q?a?=\n\nd\n",
}
EXTREMES = [0, 1, -1, -2, 2, 255, 4097, 2**31 - 1, -(2**31), 2**62]


def mutated(rng, data):
    """Give the bytes with a few of them changed, inserted, repeated or cut out."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5, 20])):
        at = rng.randrange(len(data) + 1)
        end = at + rng.choice([0, 0, 1, 1, 4, 40])
        repeated = data[at:end] * rng.choice([2, 40])
        data[at:end] = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES), repeated])
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def encode(batch, config):
    encoder = Encoder(config.fields, rich_tokens=True)
    encoded = encoder.encode(batch, 0, learn=True)
    if len(batch):
        encoder.token_names(encoded, 0)


def text_file(kind):
    def fuzz(rng):
        with tempfile.NamedTemporaryFile() as file, suppress(UserError):
            file.write(mutated(rng, TEXTS[kind]))
            file.flush()
            arguments = [f"spam={file.name}" if kind == "mbox" else file.name]
            config = config_for(arguments, Config())
            for chunk in FileStream(arguments, config, need_label=False, warn=len):
                encode(chunk.batch(), config)
                chunk.payloads(config.fields)

    return fuzz


def any_value(rng, depth):
    size = rng.choice([0, 1, 2, 3, 17, 300 if depth < 2 else 1])
    match rng.randrange(8 if depth else 5):
        case 0:
            return rng.choice([None, True, False, b"\xff", msgspec.msgpack.Ext(1, b"a"), {1}])
        case 1:
            return rng.choice([-1, 1]) * 2 ** rng.randrange(70) - rng.randrange(2)
        case 2:
            return struct.unpack("d", rng.randbytes(8))[0] * rng.choice([1, 0, float("inf")])
        case 3 | 4:
            return b"".join(rng.choices(PIECES, k=size)).decode(errors="surrogateescape")
        case 5:
            return [any_value(rng, depth - 1) for _ in range(size)]
        case 6:
            names = "id", "label", "_sparse", "", 7, "k" * rng.randrange(260), f"x{size}"
            return {rng.choice(names): any_value(rng, depth - 1) for _ in range(size)}
    value = any_value(rng, depth - 1)
    for _ in range(rng.randrange(35)):
        value = rng.choice([[value], {"k" * size: value}])
    return value


def messagepack(rng):
    """The kernel reads only what msgspec has packed, so the damage is done before that."""
    records = [{"a": any_value(rng, 2)} if n % 2 else any_value(rng, 3) for n in range(6)]
    encode(from_objects(records), Config())
    payloads = [json.dumps(record, default=repr).encode() for record in records]
    encode(from_json([mutated(rng, payload) for payload in payloads]), Config())


def json_scanner(rng):
    """The scanner must agree with msgspec on every record, good or damaged."""
    records = [json_samples.any_record(rng) for _ in range(8)]
    json_samples.assert_read_alike([*records, *(mutated(rng, record) for record in records * 3)])


def record_batch(rng):
    """The length and the checksum are made right again, or nothing would get past them."""
    values = record_batches.strings([rng.randbytes(rng.choice([0, 5, 200])) for _ in range(5)])
    good = next(record_batches.pack(values, values, 10_000)).with_header(0, False, (-1, -1, -1))
    header, body, codec = bytearray(good[:61]), bytes(good[61:]), rng.randrange(8)
    compressors = {1: gzip_encode, 2: snappy_encode, 3: lz4_encode, 4: zstd_encode}
    body = mutated(rng, body) if rng.random() < 0.7 else body
    body = bytes(compressors[codec](body)) if codec in compressors else body
    body = mutated(rng, body) if rng.random() < 0.3 else body
    header[22] = codec | rng.choice([0, 8, 16, 32])
    for _ in range(rng.randrange(3)):
        header[rng.choice([*range(8), *range(23, 61)])] = rng.choice([0, 127, 128, 255])
    struct.pack_into(">i", header, 8, len(header) + len(body) - 12)
    struct.pack_into(">I", header, 17, calc_crc32c(bytes(header[21:]) + body))
    with suppress(CorruptRecordException, UserError):
        record_batches.unpack((bytes(header) + body) * 2, 0, [(-1, 3)], 1 << 20)[0].values()


def stream(first, count):
    """Give events of every kind of field. Some labels come late, and some are corrections."""
    rng, records = random.Random(first), []
    for n in range(first, first + count):
        words = " ".join(rng.choices(["win", "a", "prize", "see", "you", "soon"], k=7))
        records.append({"id": n, "x": rng.random(), "kind": rng.choice("pqr"), "text": words})
        records.append({"id": n - rng.randrange(9), "label": rng.choice("abc")})
    return from_objects(records)


@cache
def trained(model):
    engine = Engine(validate({"model": model}))
    engine.process(stream(0, 300))
    return engine.snapshot({}).encode()


def damage_array(rng, array):
    if not array.size or rng.random() < 0.2:
        return np.concatenate([array, array])[: rng.choice([0, 1, len(array) + 1])]
    array = array.copy()
    part = array[rng.choice(array.dtype.names)] if array.dtype.names else array
    extremes = EXTREMES + [np.nan, np.inf] * (part.dtype.kind == "f")
    with np.errstate(all="ignore"):
        part.flat[rng.randrange(part.size)] = np.array(rng.choice(extremes)).astype(part.dtype)
    return array


def damage_tree(rng, tree):
    """Replace or remove one item, somewhere in nested lists and dictionaries."""
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if tree[key] and isinstance(tree[key], dict | list) and rng.random() < 0.9:
        damage_tree(rng, tree[key])
    elif rng.random() < 0.2:
        del tree[key]
    else:
        tree[key] = copy.copy(rng.choice([*EXTREMES, None, "x", [], {}, 0.5]))


def snapshot(rng):
    """A snapshot that opens must also run, and save again."""
    data = trained(rng.choice(["nb", "knn", "auto"]))
    header, arrays = container.unpack(data)
    if (way := rng.random()) < 0.1:
        body = mutated(rng, data[container.PREAMBLE.size :])
        data = container.PREAMBLE.pack(container.MAGIC, 2, zlib.crc32(body)) + body
    else:
        if way < 0.3:
            damage_tree(rng, header)
        else:
            name = rng.choice(sorted(arrays))
            arrays[name] = damage_array(rng, np.atleast_1d(arrays[name]))
        data = container.pack(container.format_of(data), header, arrays)
    try:
        engine = Engine.restore(Snapshot.decode(data), Config(), adopt=True)
    except UserError:
        return
    try:
        engine.process(stream(300, 40))
        engine.snapshot({}).encode()
    except Exception as error:
        error.add_note(f"damaged: {name if way >= 0.3 else 'the header'}")
        raise


TARGETS = {kind: text_file(kind) for kind in TEXTS} | {
    target.__name__: target for target in (messagepack, json_scanner, record_batch, snapshot)
}


def failures_of(target, seeds):
    """Run the cases, and print the first failure of each kind."""
    seen = set()
    for seed in seeds:
        try:
            TARGETS[target](random.Random(seed))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            kind = " ".join([type(error).__name__, place, *getattr(error, "__notes__", [])])
            if kind not in seen:
                seen.add(kind)
                print(f"  {target} --seed {seed}: {kind}: {str(error)[:100]}", flush=True)
    print(f"{target}: {len(seeds)} cases, {len(seen)} kinds of failure", flush=True)
    return len(seen)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.seed, args.seed + args.cases)
    sys.exit(sum(failures_of(target, seeds) for target in args.targets or TARGETS) > 0)
