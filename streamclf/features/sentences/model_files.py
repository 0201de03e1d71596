"""The files of a sentence encoder, in a folder or on the model hub, and what they say of it.

The layout is that of sentence-transformers, with the model exported to ONNX.
"""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError
from tqdm import tqdm

from streamclf.errors import UserError

log = logging.getLogger(__name__)

_GRAPHS = "onnx/model.onnx", "model.onnx"
_TOKENISER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_LENGTH_LIMITS = (
    ("sentence_bert_config.json", "max_seq_length"),
    (_TOKENISER, "truncation", "max_length"),
    ("tokenizer_config.json", "model_max_length"),
    ("config.json", "max_position_embeddings"),
)
"""Each is a file and the keys within it. The first of the two that are meant for sentences counts,
within the other two, which are the network's."""
_USUAL_LENGTH = 512
_WANTED = [*_GRAPHS, "*model.onnx_data", _POOLING, *(file for file, *_ in _LENGTH_LIMITS)]
_FOLDER = f"a folder with {_TOKENISER} and {_GRAPHS[0]}"
POOLINGS = "cls", "max", "mean", "mean_sqrt_len", "weightedmean", "lasttoken"


class EncoderFiles(NamedTuple):
    """This says where an encoder is, and how it is meant to be run."""

    graph: Path
    tokeniser: Path
    pooling: tuple[str, ...]
    """These are among `POOLINGS`. Their vectors are put end to end."""
    most_tokens: int
    modified: tuple[int, ...]
    """These times tell a file that has been replaced."""

    @classmethod
    def find(cls, name: str) -> Self:
        """Find the encoder in the folder of this name, or else in the hub's cache or on the hub."""
        folder = Path(name).expanduser()
        if not folder.is_dir():
            folder = _from_hub(name)
        if not (graph := _graph_in(folder)):
            raise UserError(
                f"text.encoder {name} has no model in the ONNX format; "
                f"name one that has, such as Xenova/all-MiniLM-L6-v2, or give {_FOLDER}"
            )
        chosen, truncated, *most = (_setting(folder, *place) for place in _LENGTH_LIMITS)
        length = min(filter(None, [chosen or truncated, *most]), default=_USUAL_LENGTH)
        modified = tuple(path.stat().st_mtime_ns for path in (graph, folder / _TOKENISER))
        return cls(graph, folder / _TOKENISER, _pooling(folder), int(length), modified)

    def fingerprint(self) -> str:
        """Hash all that decides a text's vector, and not where it is kept."""
        digest = hashlib.sha256(json.dumps([self.pooling, self.most_tokens]).encode())
        for path in self.tokeniser, self.graph, *self.graph.parent.glob("model.onnx_data"):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:16]


def _graph_in(folder: Path) -> Path | None:
    graphs = (folder / name for name in _GRAPHS if (folder / name).is_file())
    return next(graphs, None) if (folder / _TOKENISER).is_file() else None


def _setting(folder: Path, file: str, *keys: str) -> Any:
    value = json.loads((folder / file).read_bytes()) if (folder / file).is_file() else None
    for key in keys:
        value = value and value.get(key)
    return value


def _pooling(folder: Path) -> tuple[str, ...]:
    """Give the ways in which tokens' vectors become a text's: the mean, unless the model says."""
    settings = _setting(folder, _POOLING) or {}
    chosen = {key.removeprefix("pooling_mode_") for key, on in settings.items() if on is True}
    chosen = {mode.removesuffix("_tokens").removesuffix("_token") for mode in chosen}
    chosen.add(str(settings.get("pooling_mode")))
    return tuple(mode for mode in POOLINGS if mode in chosen) or ("mean",)


def _from_hub(name: str) -> Path:
    """Give the cached copy if there is one, so that it stays as it was and needs no network."""
    try:
        with suppress(LocalEntryNotFoundError):
            cached = huggingface_hub.snapshot_download(
                name, allow_patterns=_WANTED, local_files_only=True
            )
            if _graph_in(Path(cached)):
                return Path(cached)
        log.warning("downloading the text encoder %s, once", name)
        # The hub's own bar would show only on a terminal.
        folder = huggingface_hub.snapshot_download(name, allow_patterns=_WANTED, tqdm_class=tqdm)
        return Path(folder)
    except Exception as error:  # The hub's client passes on its own HTTP library's errors too.
        raise UserError(
            f"text.encoder {name} is not a folder, and could not be downloaded "
            f"({type(error).__name__}); check the name, or with no network, "
            f"set text.encoder to {_FOLDER}, copied from a machine that has one"
        ) from None
