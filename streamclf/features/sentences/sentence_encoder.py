"""A sentence encoder (Reimers and Gurevych 2019), run by ONNX Runtime with its own tokeniser."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import onnxruntime
import tokenizers

from streamclf.errors import UserError
from streamclf.features.sentences.model_files import EncoderFiles
from streamclf.features.vectors import Numbers

_BATCH_TOKENS = 1024
"""A larger batch is no faster, since it leaves the processor's cache."""
_LONGEST_TOKEN = 32
"""A text is cut to so many characters for each token that is read, to spare the tokeniser."""
_QUIET = 4
"""At this level ONNX Runtime logs nothing that it does not also raise."""

_POOL: dict[str, Callable[[Numbers], Numbers]] = {
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "mean": lambda states: states.mean(axis=1),
    "mean_sqrt_len": lambda states: states.sum(axis=1) / states.shape[1] ** 0.5,
    "weightedmean": lambda states: np.average(states, 1, np.arange(states.shape[1]) + 1),
    "lasttoken": lambda states: states[:, -1],
}
"""Each takes the states of a batch, as [text, token, dimension]."""


class SentenceEncoder:
    """It is thread-safe, and releases the GIL while it works."""

    def __init__(self, files: EncoderFiles) -> None:
        self.fingerprint, self._files = files.fingerprint(), files
        tokeniser = tokenizers.Tokenizer.from_file(str(files.tokeniser))
        tokeniser.padding = None
        tokeniser.truncation = tokenizers.Truncation(max_length=files.most_tokens)
        self._tokeniser = tokeniser.compile()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _QUIET
        # Idle threads that spin would take the processor from the engine.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(files.graph, options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self.dimensions = len(self._run(np.array([self._tokeniser.encode("a").ids]))[0])

    def encode(self, texts: Sequence[str]) -> Numbers:
        """Give a vector of unit length for each text, whatever other texts come with it.

        For that, a batch has texts of one length, which also spares the work on padding.
        """
        cut = [text[: _LONGEST_TOKEN * self._files.most_tokens] for text in texts]
        ids = [encoding.ids for encoding in self._tokeniser.encode_batch(cut)]
        by_length = defaultdict(list)
        for row, tokens in enumerate(ids):
            by_length[len(tokens)].append(row)
        by_length.pop(0, None)
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        for length, rows in by_length.items():
            size = max(_BATCH_TOKENS // length, 1)
            for batch in (rows[first : first + size] for first in range(0, len(rows), size)):
                vectors[batch] = self._run(np.array([ids[row] for row in batch]))
        unit: Numbers = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return unit

    def _run(self, ids: np.ndarray) -> Numbers:
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape)[1],
        }
        states: Numbers = self._session.run([self._output], {n: inputs[n] for n in self._inputs})[0]
        if states.ndim == 2:  # The graph has pooled them itself.
            return states
        return np.hstack([_POOL[mode](states) for mode in self._files.pooling])


_opened = lru_cache(maxsize=2)(SentenceEncoder)


def open_encoder(name: str) -> SentenceEncoder:
    """Open the encoder in a folder or on the hub. Engines in one process share it."""
    try:
        return _opened(EncoderFiles.find(name))
    except UserError:
        raise
    except Exception as error:  # Neither library has a base class for its errors.
        cause = str(error).partition("\n")[0][:200]
        raise UserError(
            f"text.encoder {name} cannot be run ({cause}); give a sentence encoder in ONNX"
        ) from None
