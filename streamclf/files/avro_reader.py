"""This is the reader of Avro's object container files. It needs the extra `avro`."""

import json
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np

from streamclf.files.avro_blocks import TOO_LARGE, AvroBlock, read_blocks
from streamclf.files.chunk import CHUNK_CELLS, Chunk
from streamclf.files.source import BLOCK_BYTES, Source
from streamclf.mail.headers import as_json
from streamclf.records.batch import as_bytes
from streamclf.records.binary.avro_schema import avro_layout
from streamclf.records.binary.layout import ARRAY, tabulate
from streamclf.records.binary.transcode import OversizedBatchError, Transcoded, transcode
from streamclf.records.binary.wire_values import SPAN
from streamclf.records.decode import from_packed
from streamclf.records.extras import needing_extra

with needing_extra("avro", "Avro"):
    import fastavro


class AvroReader:
    """The library reads the file's header, and its records are read as those of a topic are."""

    unit = "row"
    columns: list[str] | None = None

    def __init__(self, source: Source) -> None:
        self._source, self._file = source, source.seekable()
        try:
            # Given a reader's schema, which blocks never use, it forgives the writer's defaults.
            header = fastavro.block_reader(self._file, {"type": "null"})
            self._codec, layout = header.codec, avro_layout(header.metadata["avro.schema"])
        except Exception as error:
            raise source.damaged(error) from None
        self._tables, _ = tabulate([layout])
        self._has_lists = any(each.kind == ARRAY for each in layout.types)

    def chunks(self) -> Iterator[Chunk]:
        first = 1
        for blocks in self._gathered():
            for packed in self._transcoded(blocks):
                batch = from_packed(*packed)
                rows = np.arange(first, first := first + len(batch))
                # Cells alone do not give back the strings of a list, which share one name.
                documents = _documents(packed) if self._has_lists else ()
                yield Chunk.from_lines(batch.records, rows, batch.errors, documents)

    def _gathered(self) -> Iterator[list[AvroBlock]]:
        """Yield runs of blocks that are about the size of a chunk."""
        blocks, records, size = [], 0, 0
        for block in self._blocks():
            blocks.append(block)
            records, size = records + block.records, size + len(block.data)
            if size > BLOCK_BYTES or records * len(self._tables.members) > CHUNK_CELLS:
                yield blocks
                blocks, records, size = [], 0, 0
        if blocks:
            yield blocks

    def _blocks(self) -> Iterator[AvroBlock]:
        try:
            yield from read_blocks(self._file, self._codec)
        except Exception as error:  # Each codec has errors of its own.
            raise self._source.damaged(error) from None

    def _transcoded(self, blocks: list[AvroBlock]) -> Iterator[Transcoded]:
        counts = [block.records for block in blocks]
        bounds = np.cumsum([0, *(len(block.data) for block in blocks)])
        spans = np.zeros(sum(counts), SPAN)
        spans["begin"], spans["end"] = -1, np.repeat(bounds[1:], counts)
        spans["begin"][np.cumsum([0, *counts[:-1]])] = bounds[:-1]
        source = as_bytes(b"".join(block.data for block in blocks))
        try:
            yield transcode("avro", self._tables, source, spans)
        except OversizedBatchError:
            if len(blocks) == 1:
                raise self._source.damaged(ValueError(TOO_LARGE)) from None
            for block in blocks:
                yield from self._transcoded([block])


def _documents(packed: Transcoded) -> list[bytes]:
    data = packed.data.tobytes()
    records = (msgspec.msgpack.decode(data[a:b]) for a, b in pairwise(packed.bounds.tolist()))
    return [json.dumps(record, default=as_json).encode() for record in records]
