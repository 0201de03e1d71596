"""Tries small inputs that could cost gigabytes, each in a process with a cap on memory and time.

    python scripts/costly_inputs.py [CASE...]

A case passes if it is read or refused within the caps. That of Excel 97 needs `xlwt`.
"""

import gzip
import io
import lzma
import os
import resource
import struct
import subprocess
import sys
import tempfile
import zipfile
import zlib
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


def one_long_list(items):
    def column(pa):
        return pa.ListArray.from_arrays([0] * 9999 + [0, items], pa.nulls(items, pa.int8()))

    return parquet(label=lambda pa: ["a"] * 10_000, x=column)


def open_document(rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    cell = '<table:table-cell table:number-columns-repeated="{}" office:value-type="string">'
    body = "".join(
        f'<table:table-row table:number-rows-repeated="{down}">{cell.format(across)}'
        f"<text:p>{text}</text:p></table:table-cell></table:table-row>"
        for down, across, text in rows
    )
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="a">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return out.getvalue()


def old_workbook():
    """Give an Excel 97 sheet with a number in each of two far corners."""
    import xlwt

    book, out = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("a")
    sheet.write(0, 0, 0.1234567)
    sheet.write(65_535, 255, 0.1234567)
    book.save(out)
    return out.getvalue().replace(*(struct.pack("<4H", 515, 14, 65_535, c) for c in (255, 2000)))


def xz_zeros():
    """Give a gigabyte with a dictionary that would hold it all."""
    packer = lzma.LZMACompressor(filters=[{"id": lzma.FILTER_LZMA2, "preset": 0}])
    data = bytearray(b"".join(packer.compress(bytes(1 << 24)) for _ in range(64)) + packer.flush())
    data[16] = 37  # The block's header has the size of the dictionary here, and then a checksum.
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    return data


def avro(codec, kind, value, count):
    """Give a file with one block."""
    import fastavro

    out, fields = io.BytesIO(), [{"name": "label", "type": kind}]
    schema = {"type": "record", "name": "r", "fields": fields}
    fastavro.writer(out, schema, [{"label": value}] * count, codec, sync_interval=1 << 30)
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
    "long_list.parquet": lambda: one_long_list(300_000_000),
    "shorter_list.parquet": lambda: one_long_list(30_000_000),
    "repeats.ods": lambda: open_document([(60_000, 1000, "a")]),
    "texts.ods": lambda: open_document([(100, 100, "a" * 200_000)]),
    "corner.xls": old_workbook,
    "dictionary.csv": xz_zeros,
    "deflate.avro": lambda: avro("deflate", "string", "a" * (1 << 20), 800),
    "zstandard.avro": lambda: avro("zstandard", "string", "a" * (1 << 20), 800),
    "records.avro": lambda: avro("deflate", "boolean", True, 1_000_000),
    "lists.avro": lambda: avro("deflate", {"type": "array", "items": "int"}, [0] * 3000, 10_000),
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
    with suppress(UserError, RefusalError):
        config = config_for([argument], Config())
        encoder = Encoder(config.fields, rich_tokens=True)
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
