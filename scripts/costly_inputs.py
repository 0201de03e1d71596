"""Tries small inputs that could cost gigabytes, each in a process with a cap on memory and time.

    python scripts/costly_inputs.py [CASE...]

A case passes if it is read or refused within the caps.
"""

import gzip
import io
import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

PEAK_MB, CPU_SECONDS = 700, 30
ADDRESS_SPACE = 4 << 30  # This only protects the machine: libraries reserve more than they use.
KEY = b"k" * 160
DEEP = b"[" * 28 + b"]" * 28


def repeated(item, count):
    return b"[" + b",".join([item] * count) + b"]"


def html(page):
    return f"Subject: hi\nContent-Type: text/html\n\n{page}x".encode()


def parquet(**columns):
    import pyarrow as pa
    import pyarrow.parquet as pq

    out = io.BytesIO()
    table = pa.table({name: make(pa) for name, make in columns.items()})
    pq.write_table(table, out, compression="zstd", store_schema=False)
    return out.getvalue()


def long_strings(pa):
    return pa.DictionaryArray.from_arrays(pa.array([0] * 3000, pa.int32()), ["x" * 500_000])


def workbook(cells):
    """Give a sheet with a header, and then the XML of some rows."""
    import xlsxwriter

    plain, out = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(plain) as book:
        book.add_worksheet().write_row(0, 0, ["x", "label"])
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", cells + b"</sheetData>"))
    return out.getvalue()


def packed(record):
    import msgspec

    return msgspec.msgpack.encode(msgspec.json.decode(record))


SELECT = "<select><button><selectedcontent></selectedcontent></button><option selected><table><td>"
CASES = {
    "doubling.eml": lambda: html(SELECT * 40),
    "options.eml": lambda: html("<select>" + "<option selected>a" * 9000),
    "attributes.eml": lambda: html("<p " + " ".join(f"a{n:x}" for n in range(45_000)) + ">"),
    "templates.eml": lambda: html("<template><table><svg><math>" * 3000 + "y" * 200_000),
    "hidden.eml": lambda: html("<div hidden href=a>" * 9000),
    "headers.eml": lambda: b"Subject: =?utf-8?q?a?=\n" + b"a:\n" * 1_300_000 + b"\nx",
    "wrapped.eml": lambda: b"Content-Type: message/rfc822\n\n" * 130_000,
    "parameters.eml": lambda: b"Content-Type: text/plain" + b";a*1=b" * 600_000 + b"\n\nx",
    "zeros.mbox": lambda: gzip.compress(b"From a\nA:\n\n") + gzip.compress(bytes(1 << 24)) * 50,
    "lists.jsonl": lambda: b'{"%b":%b}' % (KEY, repeated(DEEP, 300_000)),
    "many_lists.jsonl": lambda: b'{"%b":%b}\n' % (KEY, repeated(DEEP, 1000)) * 300,
    "objects.jsonl": lambda: b'{"a":%b}' % repeated(b"{}", 10_000_000),
    "objects_nan.jsonl": lambda: b'{"b":NaN,"a":%b}' % repeated(b"{}", 10_000_000),
    "quotes.jsonl": lambda: b'{"a":"' + b'\\",' * 10_000_000,
    "objects.body": lambda: b'[{"b":NaN,"a":%b}]' % repeated(b"{}", 5_000_000),
    "names.body": lambda: repeated(b'{"%b":%b}' % (KEY, repeated(b"0", 4000)), 480),
    "values.body": lambda: repeated(b'{"%b":%b}' % (KEY[:60], repeated(b"0", 4000)), 480),
    "more_values.body": lambda: repeated(b'{"a":%b}' % repeated(b"0", 4000), 2000),
    "lists.msgpack": lambda: b"\x81\xd9\xa0%b\xdd%b%b"
    % (KEY, (300_000).to_bytes(4), packed(DEEP) * 300_000),
    "line.csv": lambda: gzip.compress(b"x,label\n") + gzip.compress(b"a" * (1 << 24)) * 100,
    "titles.csv": lambda: gzip.compress(b"a" * (30 << 20) + b"\n") * 40,
    "commas.csv": lambda: gzip.compress(b"x,label\n" + b"," * (30 << 20) + b"\n"),
    "strings.parquet": lambda: parquet(label=long_strings),
    "string_lists.parquet": lambda: parquet(
        label=lambda pa: ["a"], x=lambda pa: pa.ListArray.from_arrays([0, 3000], long_strings(pa))
    ),
    "nulls.parquet": lambda: parquet(
        label=lambda pa: ["a"],
        x=lambda pa: pa.ListArray.from_arrays([0, 50_000_000], pa.nulls(50_000_000, pa.int8())),
    ),
    "corner.xlsx": lambda: workbook(b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'),
    "far.xlsx": lambda: workbook(b'<row r="100000"><c r="ZZ100000"><v>1</v></c></row>'),
    "near.xlsx": lambda: workbook(b'<row r="12000"><c r="ZZ12000"><v>1</v></c></row>'),
}  # fmt: skip


def read(path):
    """Take a case as far as its features, by the way that its suffix names."""
    from streamclf.config import Config
    from streamclf.errors import UserError
    from streamclf.features.encoder import Encoder
    from streamclf.files.file_stream import FileStream
    from streamclf.files.implied_settings import config_for
    from streamclf.records import decode
    from streamclf.web.bodies import split_records
    from streamclf.web.replies import RefusalError

    argument = f"spam={path}" if path.suffix in (".eml", ".mbox") else str(path)
    config = config_for([argument], Config())
    encoder = Encoder(config.fields, rich_tokens=True)
    with suppress(UserError, RefusalError):
        if path.suffix == ".body":
            records, _ = split_records(bytearray(path.read_bytes()), config.http.max_pending)
            batches = [decode.from_json(records)]
        elif path.suffix == ".msgpack":
            batches = [decode._flattened([path.read_bytes()], {})]
        else:
            batches = (chunk.batch() for chunk in FileStream([argument], config, warn=len))
        for batch in batches:
            encoder.encode(batch, 0, learn=True)


def limit_process():
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def passes(name, folder):
    command = [sys.executable, __file__]
    subprocess.run([*command, "--write", folder / name], check=True)
    with subprocess.Popen([*command, "--read", folder / name], preexec_fn=limit_process) as child:
        _, status, usage = os.wait4(child.pid, 0)
    size, peak = (folder / name).stat().st_size, usage.ru_maxrss >> 10
    good = status == 0 and peak <= PEAK_MB
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{name:22} {size:>12,} bytes {peak:>5} MB {seconds:5.1f} s  {'ok' if good else 'FAILS'}")
    (folder / name).unlink()
    return good


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--write", file]:
            Path(file).write_bytes(CASES[Path(file).name]())
        case ["--read", file]:
            read(Path(file))
        case names:
            with tempfile.TemporaryDirectory() as folder:
                results = [passes(name, Path(folder)) for name in names or CASES]
            sys.exit(not all(results))
