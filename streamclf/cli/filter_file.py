"""`streamclf filter MODEL`. Learners take turns; readers need not, since a save is atomic."""

import fcntl
from pathlib import Path
from typing import Any

from streamclf.cli.filter import check_label
from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.mail.headers import identity
from streamclf.mail.parsing import read_all
from streamclf.persist.snapshot import Snapshot
from streamclf.records.batch import Batch
from streamclf.records.decode import from_objects
from streamclf.results import Outcome


class FileFilter:
    def __init__(self, path: str, config: Config) -> None:
        self._path, self._config = Path(path).expanduser(), config

    def classify(self, message: bytes, explain: bool) -> tuple[dict[str, Any], Config]:
        if not self._path.exists():
            raise UserError(f"there is no model {self._path}; make one with `train` or --learn")
        engine = Engine.restore(Snapshot.load(self._path), self._config, adopt=True, scores=False)
        [outcome] = _accepted(engine.predict(self._batch(engine, message), explain))
        return outcome.records()[0], engine.config

    def learn(self, message: bytes, label: str) -> None:
        path = self._path.resolve()
        with open(path.with_name(f".{path.name}.lock"), "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            engine, extra = self._engine_to_teach()
            check_label(label, engine.classes, engine.config.verdicts.positive)
            _accepted(engine.process(self._batch(engine, message, label)))
            engine.snapshot(extra).save(path)

    def _engine_to_teach(self) -> tuple[Engine, dict[str, Any]]:
        if self._path.exists():
            snapshot = Snapshot.load(self._path)
            return Engine.restore(snapshot, self._config, adopt=True), snapshot.extra
        fields = self._config.fields
        fields = fields.model_copy(update={"mail": fields.mail or ("mail",)})
        return Engine(self._config.model_copy(update={"fields": fields})), {}

    def _batch(self, engine: Engine, message: bytes, label: str | None = None) -> Batch:
        """A model that has learned one field of plain text is given the message's text there."""
        fields = engine.config.fields
        if fields.mail:
            content = {fields.mail[0]: message}
        elif len(engine.fields) == 1:
            content = {engine.fields[0]: read_all([message])[0][1]}
        else:
            raise UserError(f"{self._path} was not trained on mail; train spam=PATH ham=PATH")
        return from_objects([{fields.id: identity(message), fields.label: label, **content}])


def _accepted(outcomes: list[Outcome]) -> list[Outcome]:
    for outcome in outcomes:
        for _, reason in outcome.rejected:
            raise UserError(f"the mail was refused: {reason}")
    return outcomes
