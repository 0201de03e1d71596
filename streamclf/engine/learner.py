"""A model, with the names of what it has learned. It knows nothing of waiting or of scores."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.config.models import MODELS
from streamclf.engine.retraction.requests import Erase
from streamclf.engine.reverse_lookup import ReverseLookup
from streamclf.features import columns, recent_ids
from streamclf.features.classes import Classes
from streamclf.features.derived.deriver import Deriver
from streamclf.features.encoder import Encoder
from streamclf.features.signatures import code_signatures, value_signatures
from streamclf.features.tenants import event_key
from streamclf.models.base import Model
from streamclf.models.erased import Erased
from streamclf.persist.state import State


def _new_model(config: Config) -> Model:
    new_model: Callable[[], Model] = partial(resolve_name(MODELS[config.model]), config)
    if not config.fields.tenant:
        return new_model()
    from streamclf.models.tenants import TenantModel  # It loads the whole ensemble.

    return TenantModel(new_model, config.verdicts.positive)


class Learner:
    def __init__(
        self, config: Config, model: Model | None = None, encoder: Encoder | None = None
    ) -> None:
        self.model: Model = model or _new_model(config)
        self.classes = Classes()
        self.columns = columns.create()
        self.deriver = Deriver(config, self.columns, self.model.derives_features)
        self.encoder = encoder or Encoder(
            config.fields, self.model.rich_tokens, config.text.encoder, self.deriver.enabled
        )
        self.ids = recent_ids.create(self.model.recent_ids)
        self._announced: tuple[object, ...] = ()

    def names(self) -> ReverseLookup:
        return ReverseLookup(self.encoder, self.classes, self.columns, self.ids, self.deriver)

    def announce_names(self) -> None:
        """Tell the model of the columns and classes that have appeared since the last call."""
        names = self.columns.sizes.item(), self.classes.names, self.deriver.superseded
        if self._announced != names:
            self._announced = names
            self.model.resize(int(self.columns.sizes[0].width), len(self.classes.names))
            self.model.bind_names(self.names())

    def forget_rare_fields(self) -> None:
        """Forget the rarest fields, if there are too many."""
        if freed := columns.thin_out(self.columns):
            self.model.forget(freed, [])

    def describe(self, examples: list[int]) -> dict[str, Any]:
        """Give what `inspect` shows, from the count of examples in each class slot."""
        self.announce_names()
        names = self.names()
        described = self.model.describe(names)
        described.pop("warnings", None)
        fixed, own = described.pop("fixed_priors", {}), described.pop("fields")
        classes = {
            name: {"examples": count, "prior": fixed.get(name, count / sum(examples))}
            for name, count in zip(self.classes.names, examples, strict=False)
            if count
        }
        # Derived numbers are on a squashed scale, so their means would only mislead.
        admitted = self.deriver.arrays.candidates["key"][: self.deriver.status.admitted].tolist()
        for name in set(map(names.derived.name, admitted)) - names.codes().keys():
            own.get(name, {}).pop("classes", None)
        # A field that has been found to hold codes is shown as what it is.
        own |= {name: own.pop(code) for code, name in names.codes().items() if code in own}
        fields: dict[str, dict[str, Any]] = {
            name: own.pop(name, {}) | ({"kind": "text"} if is_text else {})
            for name, is_text in self.encoder.fields().items()
            if is_text or name in own
        } | {
            name: {"kind": "vector", "length": length}
            for name, length in self.encoder.vectors.lengths.items()
            if name in self.encoder.fields()
        }
        return {"examples": sum(examples), "classes": classes, "fields": fields | own} | described

    def recent_keys(self, tenant: int) -> NDArray[np.uint64]:
        """Give the keys of a tenant's examples, among those that an explanation can name."""
        held = recent_ids.by_key(self.ids).items()
        return np.array(sorted(k for k, name in held if event_key(name, tenant) == k), np.uint64)

    def erase(
        self, request: Erase, keys: NDArray[np.uint64], cleared: NDArray[np.uint64] | None
    ) -> None:
        """Blank the whole examples that have one of the keys or meet all the request's conditions.

        With a whole tenant goes what the model keeps for it alone. `cleared` is as in `Erased`.
        """
        if request.whole_tenant is not None:
            self.model.erase_tenant(request.whole_tenant)
        by_values = [condition.in_columns(self.columns) for condition in request.conditions]
        signatures = [value_signatures(condition.features()) for condition in request.conditions]
        if request.tenant is not None:
            signatures.append(code_signatures(np.array([request.tenant], np.uint64)))
        erased = Erased(keys, by_values, cleared, signatures)
        self.model.erase(erased)
        if len(erased.keys) > len(keys):  # What knows no values can now know them by key.
            self.model.erase(erased)
        recent_ids.erase(self.ids, erased.keys)

    def adopt(self, other: Self) -> None:
        """Take over what another has learned. Plans keep hold of the columns and the ids."""
        self.model, self._announced = other.model, ()
        arrays: list[Any] = [*self.columns, *self.ids]
        for own, theirs in zip(arrays, (*other.columns, *other.ids), strict=True):
            own[...] = theirs
        self.announce_names()

    @property
    def nbytes(self) -> int:
        return self.model.nbytes + self.deriver.nbytes

    def knowledge(self) -> State:
        """Give the part of the state that only labels change."""
        self.announce_names()
        parts = {
            "columns": columns.state(self.columns),
            "recent_ids": recent_ids.state(self.ids),
            "model": self.model.state(),
        }
        return State(parts=parts)

    def state(self) -> State:
        names = {"classes": self.classes.state(), "encoder": self.encoder.state()}
        derived = {"deriver": self.deriver.state()} if self.deriver.enabled else {}
        return State(parts=self.knowledge().parts | names | derived)

    def restore(self, saved: State) -> None:
        saved.require("learner", 1)
        self.classes = Classes.restore(saved.parts["classes"])
        self.encoder.restore(saved.parts["encoder"])
        self.restore_knowledge(saved)
        if self.deriver.enabled and "deriver" in saved.parts:
            self.deriver.restore(saved.parts["deriver"], self.classes.names)
        else:
            self.deriver.keep_meanings()

    def restore_knowledge(self, saved: State) -> None:
        columns.restore(self.columns, saved.parts["columns"])
        recent_ids.restore(self.ids, saved.parts["recent_ids"])
        self.model.resize(int(self.columns.sizes[0].width), len(self.classes.names))
        self.model.restore(saved.parts["model"])
        self.announce_names()
        self.forget_rare_fields()  # The limit may have been higher.
