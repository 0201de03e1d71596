"""The vector reader is the encoder's part for vectors: those in fields, and those of sentences."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streamclf.errors import UserError
from streamclf.features.events import Events
from streamclf.features.sentences.embedder import Embedder, open_sentence_encoder
from streamclf.features.vectors import Vector, VectorFinder, attach
from streamclf.jit import StructArray
from streamclf.persist.state import State
from streamclf.records.batch import Batch, Embeddings

_MOST_NAMED = 64
"""`inspect` calls so many fields vectors, and any more of them texts."""


class BatchVectors(NamedTuple):
    """These are the vectors of a batch that has any."""

    in_fields: dict[int, Vector]
    """They go by where the digest that stands for each begins."""
    embeddings: Embeddings | None

    def texts_among(self, spans: StructArray) -> StructArray:
        """Give the spans that are no digests."""
        return spans[~np.isin(spans["begin"], list(self.in_fields))] if self.in_fields else spans

    def attached(self, events: Events, spans: StructArray) -> Events:
        """Give the events with their vectors. The spans tell which the encoder's kernel took."""
        by_row, with_text = defaultdict(list), set()
        for row, begin in zip(spans["row"].tolist(), spans["begin"].tolist(), strict=True):
            if begin in self.in_fields:
                by_row[row].append(self.in_fields[begin])
            else:
                with_text.add(row)
        if self.embeddings:
            fingerprint, vectors = self.embeddings
            key = int(fingerprint[:8], 16) & ~1  # So no other encoder's vectors can mix with these.
            for row in (row for row in with_text if vectors[row]):
                by_row[row].append(Vector(key, np.frombuffer(vectors[row], np.float32)))
        return attach(events, by_row)


class VectorReader:
    def __init__(self, finder: VectorFinder, embedder: Embedder | None) -> None:
        self.finder, self.embedder = finder, embedder
        self.lengths: dict[str, int] = {}
        """These are the fields that have held a vector, with the length of the latest."""
        self._fingerprint: str | None = None

    def read(self, batch: Batch, learn: bool) -> tuple[Batch, BatchVectors | None]:
        """Give the batch as the encoder's kernel must see it, and its vectors."""
        embeddings = batch.embeddings or (self.embedder.embed(batch) if self.embedder else None)
        if embeddings:
            self._require(embeddings.fingerprint)
            self._fingerprint = embeddings.fingerprint if learn else self._fingerprint
        batch, in_fields = self.finder.extract(batch)
        for _, numbers, name in in_fields.values() if learn else ():
            if name in self.lengths or len(self.lengths) < _MOST_NAMED:
                self.lengths[name] = len(numbers)
        return batch, BatchVectors(in_fields, embeddings) if in_fields or embeddings else None

    def check_encoder(self, name: str | None) -> None:
        """Open a sentence encoder, and refuse it unless it can go on from what was learned."""
        self._require(open_sentence_encoder(name).fingerprint if name else None)

    def _require(self, fingerprint: str | None) -> None:
        if self._fingerprint not in (None, fingerprint):
            raise UserError(
                f"the saved model was learned with the text.encoder whose fingerprint is "
                f"{self._fingerprint}, not {fingerprint or 'with none'}; "
                "put that encoder back, or start a new model"
            )

    def state(self) -> State:
        facts = {"fingerprint": self._fingerprint, "lengths": dict(self.lengths)}
        return State(facts=facts)

    def restore(self, saved: State) -> None:
        saved.require("vector reader", 1)
        self._fingerprint, self.lengths = saved.facts["fingerprint"], dict(saved.facts["lengths"])
        if not self.embedder:
            self._require(None)
