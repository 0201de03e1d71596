"""A small file that would take gigabytes is refused, and an honest one of its kind is read."""

import io
import lzma
import struct
import tracemalloc
import zipfile
import zlib

import pytest

from scripts import costly_inputs
from streamclf.errors import UserError
from streamclf.files import avro_blocks
from streamclf.files.source import Source
from tests.files.support import read

CSV = b"x,label\n1,a\n"


def test_xz_streams_follow_each_other_with_padding(saved):
    packed = lzma.compress(CSV) + bytes(8) + lzma.compress(b"2,b\n" * 50_000) + bytes(4)
    assert len(read(saved(packed, "a.csv.xz")).places) == 50_001


def test_an_xz_file_that_ends_early_is_refused(saved):
    with pytest.raises(UserError, match="ends too soon"):
        read(saved(lzma.compress(CSV)[:-20], "a.csv.xz"))


def test_a_huge_xz_dictionary_is_refused(saved):
    packed = bytearray(lzma.compress(CSV))
    packed[16] = 37
    packed[20:24] = struct.pack("<I", zlib.crc32(packed[12:20]))
    with pytest.raises(UserError, match="Memory usage limit"):
        read(saved(bytes(packed), "a.csv.xz"))


def zipped(content, method):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("a.csv", content)
    return bytearray(file.getvalue())


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_member_is_unpacked_as_it_is_read_and_is_checked(saved, method):
    path = saved(bytes(zipped(bytes(size := 24 << 20), method)), "a.zip")
    tracemalloc.start()
    with Source(str(path)) as source:
        unpacked = sum(map(len, source.blocks()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (unpacked, peak < size * 3 // 4) == (size, True)
    packed = zipped(CSV, method)
    assert len(read(saved(bytes(packed), "a.zip")).places) == 1
    packed[packed.rindex(b"PK\1\2") + 16] ^= 1
    with pytest.raises(UserError, match="Bad CRC"):
        read(saved(bytes(packed), "a.zip"))


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz", "zstandard", "snappy"])
def test_an_avro_block_is_unpacked_only_up_to_the_limit(saved, monkeypatch, codec):
    path = saved(costly_inputs.avro(codec, "string", "a" * 100, 200), "a.avro")
    assert len(read(path).places) == 200
    monkeypatch.setattr(avro_blocks, "_MOST_BYTES", 10_000)
    with pytest.raises(UserError, match="blocks is too large"):
        read(path)


def test_an_open_document_may_not_repeat_a_long_text_without_end(saved):
    with pytest.raises(UserError, match="would take over 400 MB"):
        read(saved(costly_inputs.open_document([(100, 100, "a" * 200_000)]), "a.ods"))


def test_one_huge_list_among_small_rows_is_not_decoded(saved, monkeypatch):
    monkeypatch.setattr("streamclf.files.parquet_reader._READING_BYTES", 150 << 20)
    with pytest.raises(UserError, match="some of its rows take over"):
        read(saved(costly_inputs.one_long_list(30_000_000), "a.parquet"))
