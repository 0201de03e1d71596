"""Any number of files, of any formats, are read as one stream of records."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.features.reshaper import Reshaper
from streamclf.files.chunk import Chunk
from streamclf.files.column_names import FieldCheck, FieldMatcher
from streamclf.files.context import ReadContext
from streamclf.files.delay import delayed
from streamclf.files.formats import open_reader
from streamclf.files.mail_reader import MailOrder, mail_chunks, mailbox_arguments
from streamclf.files.read_ahead import read_ahead
from streamclf.files.reshaping import reshaped, warn_of_envelope
from streamclf.files.shuffle import shuffled
from streamclf.files.source import Source, stored_size
from streamclf.records.batch import CELL, Batch, Cells

_NO_RECORDS = Cells(np.zeros(1, np.int64), np.empty(0, CELL), np.empty(0, np.uint8))


def _to_stderr(warning: str) -> None:
    print(f"streamclf: {warning}", file=sys.stderr)


class FileStream:
    """A stream is iterated once, for chunks that are never empty. A thread reads ahead.

    `order` merges mail, `delay` holds each label back for so many records, and `shuffle` mixes the
    records. With `need_label`, input that has no label field is an error. `known` are the fields of
    a model that is already trained. `warn` is called once for each thing that is odd in a file but
    stops nothing.
    """

    def __init__(
        self,
        paths: Sequence[str],
        config: Config,
        *,
        order: MailOrder = "date",
        delay: int = 0,
        shuffle: bool = False,
        need_label: bool = True,
        known: Iterable[str] = (),
        warn: Callable[[str], None] = _to_stderr,
    ) -> None:
        self._paths, self._config = [str(path) for path in paths], config
        self._order, self._delay, self._shuffle = order, delay, shuffle
        self._reshaper, self._need_label = Reshaper(config), need_label
        self._as_written = not (config.records.envelope or config.labels.id or config.labels.value)
        self._matcher = FieldMatcher(config.fields, known, need_label, final=self._as_written)
        self._warn = cache(warn)
        self._mail = mailbox_arguments(self._paths)
        self._sizes = [None] if self._mail else [stored_size(path) for path in self._paths]
        self._bytes_read = self._rows_read = self._rows_given = 0
        if need_label and any(label is None for label, _ in self._mail):
            path = next(path for label, path in self._mail if label is None)
            raise UserError(f"{path} is read as mail, which needs a label; write LABEL={path}")

    @property
    def is_mail(self) -> bool:
        return bool(self._mail)

    @property
    def is_live(self) -> bool:
        """Say whether the input comes from a pipe, and so may never end."""
        return not self._mail and None in self._sizes

    @property
    def progress(self) -> float | None:
        """Give the share of the input that has been handed over, if its size is known."""
        total = 0 if None in self._sizes else sum(filter(None, self._sizes))
        if not total:
            return None
        return min(1.0, self._bytes_read / total * self._rows_given / max(self._rows_read, 1))

    def __iter__(self) -> Iterator[Chunk]:
        return (chunk for chunk, _ in self._read_ahead(lambda chunk: (chunk, None)))

    def prepared(self, prepare: Callable[[Batch], Any]) -> Iterator[tuple[Chunk, Any]]:
        """Give what `prepare` makes of each batch, perhaps ahead on another thread.

        The chunk beside it has given up its records, which are most of its memory.
        """
        return self._read_ahead(
            lambda chunk: (replace(chunk, records=_NO_RECORDS), prepare(chunk.batch()))
        )

    def _read_ahead(
        self, pair: Callable[[Chunk], tuple[Chunk, Any]]
    ) -> Iterator[tuple[Chunk, Any]]:
        chunks = self._numbered(self._mail_chunks() if self._mail else self._table_chunks())
        if self._shuffle:
            chunks = shuffled(chunks)
        if self._delay:
            chunks = delayed(chunks, self._delay, self._config.fields)
        for chunk, made in read_ahead(filter(len, chunks), pair):
            yield chunk, made
            self._rows_given += chunk.file_records()

    def _numbered(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Give each record its position across the files."""
        for chunk in filter(len, chunks):
            chunk.origins["position"] = np.arange(len(chunk)) + self._rows_read + 1
            self._rows_read += len(chunk)
            yield chunk

    def _mail_chunks(self) -> Iterator[Chunk]:
        # Shuffled mail is for training, so it takes the ids by which `filter` corrects it.
        for chunk in mail_chunks(self._mail, self._order, self._shuffle, self._config.fields):
            yield replace(reshaped(chunk, self._reshaper), files=["message"])

    def _table_chunks(self) -> Iterator[Chunk]:
        files, done = [], 0
        alone = len(self._paths) == 1
        anonymous = alone or self._all_anonymous()
        field_check = FieldCheck(self._matcher, self._need_label)
        for path in self._paths:
            with Source(path) as source:
                reader = open_reader(source, self._context_for(source))
                files.append(f"{source.name} {reader.unit}")
                anonymous &= self._has_no_ids(reader.columns)
                for index, raw in enumerate(reader.chunks()):
                    chunk = reshaped(raw, self._reshaper)
                    if not index:
                        warn_of_envelope(chunk.records, self._reshaper, self._warn)
                    field_check.update(chunk.records, has_header=reader.columns is not None)
                    chunk.origins["file"] = len(files) - 1
                    self._bytes_read = done + source.bytes_read
                    yield replace(chunk, files=files, anonymous=anonymous)
                done += source.bytes_read
        field_check.finish(source.name if alone else "the input", self._warn)

    def _all_anonymous(self) -> bool:
        """Say whether no file has an id column.

        This reads every header, which also finds a mistake in the last file before any work.
        """
        anonymous = None not in self._sizes
        for path, size in zip(self._paths, self._sizes, strict=True):
            if size is not None:
                with Source(path) as source:
                    columns = open_reader(source, self._context_for(source)).columns
                anonymous &= self._has_no_ids(columns)
        return anonymous

    def _has_no_ids(self, columns: Sequence[str] | None) -> bool:
        fields = self._config.fields
        ids = {fields.id, *fields.id_parts}
        return self._as_written and columns is not None and ids.isdisjoint(columns)

    def _context_for(self, source: Source) -> ReadContext:
        settings, unwraps = self._config.files, self._reshaper.unwraps
        return ReadContext(source.name, settings, self._matcher, self._warn, unwraps)
