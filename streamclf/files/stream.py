"""Files as one stream of records."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.files.ahead import read_ahead
from streamclf.files.chunk import Chunk
from streamclf.files.delay import delayed
from streamclf.files.formats import reader_of
from streamclf.files.mail import Order, mail_chunks, mailboxes
from streamclf.files.names import Names
from streamclf.files.reading import Reading
from streamclf.files.shuffle import shuffled
from streamclf.files.source import Source, stored_size
from streamclf.files.survey import Survey


def _to_stderr(note: str) -> None:
    print(f"streamclf: {note}", file=sys.stderr)


class Stream:
    """Iterate once, for chunks that are never empty. A thread reads ahead.

    `known` are the fields of a model that is already trained. `note` hears, once each, of what is
    odd in a file but stops nothing.
    """

    def __init__(
        self,
        paths: Sequence[str],
        config: Config,
        *,
        order: Order = "date",
        delay: int = 0,
        shuffle: bool = False,
        need_label: bool = True,
        known: Iterable[str] = (),
        note: Callable[[str], None] = _to_stderr,
    ) -> None:
        self._paths, self._config = [str(path) for path in paths], config
        self._order, self._delay, self._shuffle = order, delay, shuffle
        self._names = Names(config.fields, known, need_label)
        self._note = cache(note)
        self._mail = mailboxes(self._paths)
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
        """Whether it comes from a pipe, and so may never end."""
        return not self._mail and None in self._sizes

    @property
    def progress(self) -> float | None:
        """The share of the input that has been handed over, if its size is known."""
        total = 0 if None in self._sizes else sum(filter(None, self._sizes))
        if not total:
            return None
        return min(1.0, self._bytes_read / total * self._rows_given / max(self._rows_read, 1))

    def __iter__(self) -> Iterator[Chunk]:
        chunks = self._numbered(self._mail_chunks() if self._mail else self._table_chunks())
        if self._shuffle:
            chunks = shuffled(chunks)
        if self._delay:
            chunks = delayed(chunks, self._delay, self._config.fields)
        for chunk in read_ahead(filter(len, chunks)):
            yield chunk
            self._rows_given += len(chunk) - int(np.count_nonzero(chunk.origins["feedback"]))

    def _numbered(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in filter(len, chunks):
            chunk.origins["position"] = np.arange(len(chunk)) + self._rows_read + 1
            self._rows_read += len(chunk)
            yield chunk

    def _mail_chunks(self) -> Iterator[Chunk]:
        # Shuffled mail is for training, so it takes the ids by which `filter` corrects it.
        for chunk in mail_chunks(self._mail, self._order, self._shuffle, self._config.fields):
            yield replace(chunk, files=["message"])

    def _table_chunks(self) -> Iterator[Chunk]:
        fields, files, done = self._config.fields, [], 0
        alone = len(self._paths) == 1
        anonymous = alone or self._all_anonymous()
        survey = Survey(self._names)
        for path in self._paths:
            with Source(path) as source:
                reader = reader_of(source, self._reading(source))
                files.append(f"{source.name} {reader.unit}")
                anonymous &= reader.columns is not None and fields.id not in reader.columns
                for chunk in reader.chunks():
                    survey.look_in(chunk, has_header=reader.columns is not None)
                    chunk.origins["file"] = len(files) - 1
                    self._bytes_read = done + source.taken
                    yield replace(chunk, files=files, anonymous=anonymous)
                done += source.taken
        survey.conclude(source.name if alone else "the input", self._note)

    def _all_anonymous(self) -> bool:
        """Reads every header, which also finds a mistake in the last file before any work."""
        anonymous = None not in self._sizes
        for path, size in zip(self._paths, self._sizes, strict=True):
            if size is not None:
                with Source(path) as source:
                    columns = reader_of(source, self._reading(source)).columns
                anonymous &= columns is not None and self._config.fields.id not in columns
        return anonymous

    def _reading(self, source: Source) -> Reading:
        return Reading(source.name, self._config.files, self._names, self._note)
