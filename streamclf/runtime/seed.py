"""Starting an engine from a model file, as `--load` does for every command and service."""

from pathlib import Path

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.persist.snapshot import SHUFFLED, Snapshot


def open_model(path: Path | str, config: Config, fresh: bool = False) -> Engine:
    """Give the engine in a model file, with the file's value for each setting left unset.

    A `fresh` engine keeps the model alone, without the file's scores and pending events. So does
    one that was trained on shuffled rows, because no stream continues those scores.
    """
    return seeded_engine(Snapshot.load(path), config, fresh)


def seeded_engine(model: Snapshot, config: Config, fresh: bool = False) -> Engine:
    """Do what `open_model` does, for a file that has been read already."""
    fresh = fresh or model.extra.get(SHUFFLED, False)
    return Engine.restore(model, config, adopt=True, scores=not fresh)
