"""A model, with the names of what it has learned. It knows nothing of ids or scores."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from streamclf.config import Config
from streamclf.config.models import MODELS
from streamclf.engine import recent_ids
from streamclf.engine.names import Names
from streamclf.features import columns, glossary
from streamclf.features.classes import Classes
from streamclf.features.encoder import Encoded, Encoder
from streamclf.jit.arrays import State, adopt, named
from streamclf.models.base import Model
from streamclf.persist.state import State as Saved


class Learner:
    def __init__(self, config: Config, model: Model | None = None) -> None:
        self.model: Model = model or resolve_name(MODELS[config.model])(config)
        self.encoder = Encoder(config.fields, self.model.rich_tokens)
        self.classes = Classes()
        self.columns = columns.create()
        self.ids = recent_ids.create(self.model.recent_ids)
        self._fitted: tuple[object, ...] = ()

    def names(self, subject: tuple[Encoded, int] | None = None) -> Names:
        return Names(self.encoder, self.classes, self.columns, self.ids, subject)

    def fit(self) -> None:
        """Tell the model of the columns and classes that have appeared since the last call."""
        count = self.columns.sizes.item()
        if self._fitted != (count, self.classes.names):
            self._fitted = (count, self.classes.names)
            self.model.resize(count[1], len(self.classes.names))
            self.model.bind_names(self.names())

    def tidy(self) -> None:
        """Forget the rarest fields, if there are too many."""
        if freed := columns.thin_out(self.columns):
            self.model.forget(freed, [])

    @property
    def fields(self) -> dict[str, bool]:
        """Each field read so far, in order of appearance, and whether it usually holds text."""
        known = self.encoder.words.fields
        used = np.flatnonzero(known.terms["uses"])
        slots = used[known.terms["rank"][used].argsort(kind="stable")].tolist()
        return {glossary.name_at(known, slot): self.encoder.holds_text(slot) for slot in slots}

    def describe(self, examples: list[int]) -> dict[str, Any]:
        """What `inspect` shows, given the count of examples in each class slot."""
        self.fit()
        described = self.model.describe(self.names())
        described.pop("warnings", None)
        fixed, own = described.pop("fixed_priors", {}), described.pop("fields")
        classes = {
            name: {"examples": count, "prior": fixed.get(name, count / sum(examples))}
            for name, count in zip(self.classes.names, examples, strict=False)
            if count
        }
        fields = {
            name: own.pop(name, {}) | ({"kind": "text"} if is_text else {})
            for name, is_text in self.fields.items()
            if is_text or name in own
        }
        return {"examples": sum(examples), "classes": classes, "fields": fields | own} | described

    def state(self) -> State:
        self.fit()
        return {
            **columns.lasting(self.columns),
            **named("ids", self.ids),
        }

    def restore(self, classes: Classes, saved: Saved) -> None:
        state = saved.arrays
        self.classes = classes
        self.encoder.restore(saved.parts["encoder"])
        self.columns = adopt("columns", self.columns, named("columns", self.columns) | dict(state))
        self.ids = adopt("ids", self.ids, state)
        self.model.resize(int(self.columns.sizes[0].width), len(classes.names))
        self.model.restore(saved.parts["model"])
        self.fit()
