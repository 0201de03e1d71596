"""The embedder chooses the text of each record, and has it encoded.

Its answer depends on the record and the settings alone, so a service can ask before it writes the
journal, on any thread.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from streamclf.errors import UserError
from streamclf.records.batch import Batch, Embeddings

if TYPE_CHECKING:
    from streamclf.features.sentences.sentence_encoder import SentenceEncoder

_REMEMBERED = 256
"""A text that comes alone is often learned soon after it was predicted."""
_LONGEST_REMEMBERED = 1 << 14


def open_sentence_encoder(name: str) -> "SentenceEncoder":
    try:
        from streamclf.features.sentences.sentence_encoder import open_encoder
    except ImportError as error:
        raise UserError(f"text.encoder needs {error.name}; install streamclf[embeddings]") from None
    return open_encoder(name)


class Embedder:
    """This opens its encoder when it is first needed, which replaying a journal never is."""

    def __init__(self, name: str, texts_of: Callable[[Batch], dict[int, str]]) -> None:
        self._name, self._texts_of = name, texts_of
        self._encode_one = lru_cache(_REMEMBERED)(lambda text: self.encoder.encode([text]))

    @cached_property
    def encoder(self) -> "SentenceEncoder":
        return open_sentence_encoder(self._name)

    def embed(self, batch: Batch) -> Embeddings:
        by_row = self._texts_of(batch)
        texts = list(dict.fromkeys(by_row.values()))
        alone = len(texts) == 1 and len(texts[0]) <= _LONGEST_REMEMBERED
        vectors = self._encode_one(texts[0]) if alone else self.encoder.encode(texts)
        by_text = {text: vector.tobytes() for text, vector in zip(texts, vectors, strict=True)}
        rows = [by_text[by_row[row]] if row in by_row else b"" for row in range(len(batch))]
        return Embeddings(self.encoder.fingerprint, rows)
