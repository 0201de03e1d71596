"""The default model as the engine sees it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from streamclf.config import Config
from streamclf.models.base import PREDICT, Answers, Model, NameLookup, Steps
from streamclf.models.ensemble import registry
from streamclf.models.ensemble.decision import Decider
from streamclf.models.ensemble.members.interface import Logit, Member, Regime
from streamclf.models.ensemble.screening import Screener
from streamclf.models.erased import Erased
from streamclf.models.stacker import MemberReport
from streamclf.persist.state import State


class Ensemble(Model):
    """A run of steps is screened, then each member writes its logits, and a decider stacks them."""

    rich_tokens = reports_drift = learns_from_answers = derives_features = True
    recent_ids = 1 << 14

    def __init__(self, config: Config) -> None:
        self._config = config
        self._build()

    def _build(self) -> None:
        members: list[Member] = []
        logits: list[Logit] = []
        for kind in registry.MEMBERS:
            members.append(kind(self._config, first_column=len(logits)))
            logits += kind.logits
        self._members = sorted(members, key=lambda member: not member.encodes_values)
        self._screener, self._decider = Screener(), Decider(logits)
        self.logit_names = self._decider.logit_names
        for names in self.logit_names, [member.name for member in members]:
            if len(set(names)) < len(names):
                raise TypeError(f"state is saved by name, so these must all differ: {names}")
        self._columns = self._classes = 0

    def resize(self, columns: int, classes: int) -> None:
        if columns <= self._columns and classes <= self._classes:
            return
        self._columns, self._classes = max(columns, self._columns), max(classes, self._classes)
        self._screener.resize(self._columns)
        self._decider.resize(self._classes)
        for member in self._members:
            member.resize(self._columns, self._classes)

    def bind_names(self, names: NameLookup) -> None:
        for member in self._members:
            member.bind_names(names)

    def run(self, steps: Steps, answers: Answers) -> None:
        cuts = {cut for member in self._members if (cut := member.cut_before(steps))}
        if not cuts:
            return self._run_stages(steps, answers)
        for begin, end in pairwise([0, *sorted(cuts), len(steps.head)]):
            head = np.zeros_like(steps.head)  # Rows keep their numbers, which `origin` refers to.
            head[begin:end] = steps.head[begin:end]
            self._run_stages(steps._replace(head=head), answers)
            steps.head[begin:end] = head[begin:end]

    def _run_stages(self, steps: Steps, answers: Answers) -> None:
        run, has_values = self._screener.screen(steps, answers)
        for member in self._members:
            if has_values or member.reads_text:
                member.run(run)
        self._decider.run(steps.head, run)

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        freed_columns, freed_classes = np.array(columns, np.int64), np.array(classes, np.int64)
        self._screener.forget(freed_columns)
        self._decider.forget(freed_classes)
        for member in self._members:
            member.forget(freed_columns, freed_classes)

    def erase(self, erased: Erased) -> None:
        for member in self._members:
            member.erase(erased)

    def explain(self, steps: Steps, index: int, names: NameLookup) -> dict[str, Any]:
        """Explain an event by its fields, and by its text wherever those have nothing to say."""
        head = steps.head[index : index + 1].copy()
        head["action"] = PREDICT
        shape = 1, self._classes
        answers = Answers(np.zeros(shape), np.zeros((*shape, len(self.logit_names)), np.int16))
        run, has_values = self._screener.screen(steps._replace(head=head), answers)
        has_text = head["first_token"][0] < head["last_token"][0] or head["vectors"][0]
        fields: dict[str, Any] = {"neighbors": [], "features": [], "words": []}
        text: dict[str, Any] = {}
        for member in self._members:
            if member.reads_text and has_text:
                text |= member.explain(run, names)
            elif not member.reads_text and has_values:
                fields |= member.explain(run, names)
        return text | {key: part for key, part in fields.items() if part or key not in text}

    def describe(self, names: NameLookup) -> dict[str, Any]:
        sections: dict[str, Any] = {}
        fields: dict[str, dict[str, Any]] = {}
        for member in self._members:
            sections |= member.describe(names)
            for name, field in sections.pop("fields", {}).items():
                fields[name] = fields.get(name, {}) | field
        for name, weight in self._field_weights(names).items():
            if name in fields:
                fields[name] |= weight
        return {"fields": fields} | sections | self.report()

    def _field_weights(self, names: NameLookup) -> dict[str, dict[str, Any]]:
        """Give each field's weight, where the mean is one, and say whether it is set aside."""
        known = [member.column_weights() for member in self._members]
        by_member = np.array([weights for weights in known if weights is not None])
        seen, is_id = ~np.isnan(by_member).all(axis=0), self._screener.detectors["is_id"]
        ignored = is_id & (seen & ~is_id).any()
        weights = np.where(ignored, 0.0, np.nansum(by_member, axis=0))
        weights *= np.count_nonzero(weights) / max(weights.sum(), 1e-300)
        return {
            names.field(column): {"weight": float(weights[column])}
            | ({"ignored": "it is an id, a row number or a timestamp"} if ignored[column] else {})
            for column in np.flatnonzero(seen).tolist()
        }

    def report(self) -> dict[str, Any]:
        """Report on the stackers in use. With only text, the text model's names need no prefix."""
        decider = self._decider
        inner = {member.name: rows for member in self._members if (rows := member.report())}
        table: MemberReport = {}
        if self._screener.has_learned_values or not inner:
            table |= decider.field_stacker.report(decider.usual_regime)
            table |= decider.source_stacker.report(Regime.TEXT_AND_FIELDS) if inner else {}
        elif decider.arrays.stacks_text:
            table |= decider.source_stacker.report(Regime.TEXT_ONLY)
        prefixed = bool(table)
        for member, rows in inner.items():
            table |= {f"{member}_{name}" if prefixed else name: row for name, row in rows.items()}
        return {"members": table}

    @property
    def nbytes(self) -> int:
        return self._screener.detectors.nbytes + sum(member.nbytes for member in self._members)

    def state(self) -> State:
        return State(
            facts={"columns": self._columns, "classes": self._classes},
            parts={
                "screening": self._screener.state(),
                "members": State(parts={member.name: member.state() for member in self._members}),
                "decision": self._decider.state(),
            },
        )

    def restore(self, state: State) -> None:
        """A member that is new starts empty and with no weight, and one that is gone is dropped."""
        state.require("ensemble", 1)
        room = self._columns, self._classes
        columns, classes = int(state.facts["columns"]), int(state.facts["classes"])
        if columns < room[0] or classes < room[1]:
            self._build()  # Each part is restored at the size at which it was saved.
        self.resize(columns, classes)
        self._screener.restore(state.parts["screening"])
        self._decider.restore(state.parts["decision"])
        saved = state.parts["members"].parts
        for member in self._members:
            if member.name in saved:
                member.restore(saved[member.name])
        self.resize(*room)
