"""This is `streamclf filter MODEL`, which works on a model file."""

from pathlib import Path
from typing import Any

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.files.mail_reader import with_mail_field
from streamclf.mail.headers import identity
from streamclf.mail.spam_labels import check_label
from streamclf.persist.atomic import changing
from streamclf.persist.snapshot import Snapshot
from streamclf.records.batch import Batch
from streamclf.records.decode import from_objects
from streamclf.results import Outcome
from streamclf.runtime.mail_events import mail_content
from streamclf.runtime.seed import open_model


class FileFilter:
    """This filter opens a model file. Learners take a lock; readers need none: saves are atomic."""

    def __init__(self, path: str, config: Config) -> None:
        self._path, self._config = Path(path).expanduser(), config

    def classify(self, message: bytes, explain: bool) -> tuple[dict[str, Any], Config]:
        if not self._path.exists():
            raise UserError(f"there is no model {self._path}; make one with `train` or --learn")
        engine = open_model(self._path, self._config, fresh=True)
        [outcome] = _accepted(engine.predict(self._batch(engine, message), explain))
        return outcome.records()[0], engine.config

    def learn(self, message: bytes, label: str) -> None:
        path = self._path.resolve()
        with changing(path):
            engine, extra = self._open_for_learning()
            check_label(label, engine.classes, engine.config.verdicts.positive)
            _accepted(engine.process(self._batch(engine, message, label)))
            engine.corrector.relearn()  # No thread would outlast this process.
            engine.save(path, extra)

    def _open_for_learning(self) -> tuple[Engine, dict[str, Any]]:
        """Give the file's engine and its extras to save again, or a new engine if there is none.

        This is not `open_model`, which drops the pending events of a model from `train`: they are
        how a mail that was learned before is recognised.
        """
        if self._path.exists():
            snapshot = Snapshot.load(self._path)
            return Engine.restore(snapshot, self._config, adopt=True), snapshot.extra
        return Engine(with_mail_field(self._config)), {}

    def _batch(self, engine: Engine, message: bytes, label: str | None = None) -> Batch:
        fields, (field, content) = engine.config.fields, mail_content(engine, message)
        return from_objects([{fields.id: identity(message), fields.label: label, field: content}])


def _accepted(outcomes: list[Outcome]) -> list[Outcome]:
    """Pass the outcomes on, or raise if the mail was rejected."""
    for outcome in outcomes:
        for _, reason in outcome.rejected:
            raise UserError(f"the mail was refused: {reason}")
    return outcomes
