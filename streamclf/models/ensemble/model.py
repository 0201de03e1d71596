"""The default model as the engine sees it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streamclf.background import BackgroundExecutor
from streamclf.config import Config
from streamclf.jit import Floats, Ints, StructArray
from streamclf.models.base import Answers, NameLookup, Steps
from streamclf.models.ensemble import registry
from streamclf.models.ensemble.attribution import Occlusion
from streamclf.models.ensemble.decision import Decider
from streamclf.models.ensemble.members.interface import Logit, Member, Regime, ScreenedRun
from streamclf.models.ensemble.screening import Screener
from streamclf.models.erased import Erased
from streamclf.models.explainable import (
    Explainable,
    Predictions,
    Reasons,
    blank_answers,
    name_rivals,
)
from streamclf.models.stacker import MemberReport
from streamclf.persist.state import State

_PARTS, _SHORTEST_PART = 8, 128  # A long run is cut into so many parts, of at least so many steps.
_LONG_RUN = 4 * _SHORTEST_PART  # A shorter one would not repay the start of a thread.


class Ensemble(Explainable):
    """A run of steps is screened, then each member writes its logits, and a decider stacks them."""

    rich_tokens = reports_drift = learns_from_answers = derives_features = keeps_traces = True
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

    def _run_stages(self, steps: Steps, answers: Answers, filled: Steps | None = None) -> None:
        run, has_values = self._screener.screen(steps, answers)
        if has_values and not filled and len(steps.head) >= _LONG_RUN:
            return self._run_in_parts(steps.head, run)
        for member in self._members:
            if has_values or member.reads_text:
                member.run(_filled_in(run, filled) if filled and member.needs_stand_ins else run)
        self._decider.run(steps.head, run)

    def _run_in_parts(self, head: StructArray, run: ScreenedRun) -> None:
        """The member that encodes takes as long as the rest, so it runs ahead on another thread."""
        encoder, *others = self._members
        size = max(len(head) // _PARTS + 1, _SHORTEST_PART)
        spans = [slice(begin, begin + size) for begin in range(0, len(head), size)]
        parts = list(map(run.part, spans))
        with BackgroundExecutor(encoder.name) as ahead:
            encoded = ahead.map(encoder.run, parts)
            for member in others:
                if member.reads_text:
                    member.run(run)
            for rows, part, _ in zip(spans, parts, encoded, strict=True):
                for member in others:
                    if not member.reads_text:
                        member.run(part)
                self._decider.run(head[: rows.stop], run, rows.start)

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        freed_columns, freed_classes = np.array(columns, np.int64), np.array(classes, np.int64)
        self._screener.forget(freed_columns)
        self._decider.forget(freed_classes)
        for member in self._members:
            member.forget(freed_columns, freed_classes)

    def erase(self, erased: Erased) -> None:
        for member in self._members:
            member.erase(erased)

    def explain_all(self, made: Predictions) -> list[Reasons]:
        rivals, head = made.rivals(), made.steps.head
        run, has_values = self._screener.screen(made.steps, blank_answers(self, head))
        has_text = (head["first_token"] < head["last_token"]).any() or head["vectors"].any()
        explained = name_rivals(rivals, made.names[0])
        for reasons in explained:
            reasons["features"], reasons["words"], reasons["neighbors"] = [], [], []
        # Occlusion screens again, into the same buffers, so the members go first.
        by_fields, by_text = (
            [
                member.explain(run, rivals, made.names)
                for member in self._members
                if member.reads_text == reads_text and (has_text if reads_text else has_values)
            ]
            for reads_text in (False, True)
        )
        contested = np.flatnonzero(rivals[:, 1] >= 0)
        if len(contested):
            weighed = self._attribute(made, run, contested, rivals[contested])
            for at, weights in zip(contested.tolist(), weighed, strict=True):
                explained[at] |= weights
        for parts in by_fields:
            for reasons, part in zip(explained, parts, strict=False):
                reasons |= part
        for parts in by_text:
            for reasons, part in zip(explained, parts, strict=False):
                _add_text(reasons, part)
        return explained

    def _attribute(
        self, made: Predictions, run: ScreenedRun, chosen: Ints, rivals: Ints
    ) -> list[Reasons]:
        """Weigh the parts of the chosen events, whose ids and timestamps `run` has left out."""
        head = made.steps.head.take(chosen)
        head["first"], head["last"] = (run.fields.head[end][chosen] for end in ("first", "last"))
        values = run.fields.values.take(np.arange(head["last"].max()))
        steps = Steps(head, values, made.steps.tokens)
        occlusion = Occlusion(steps, made.proba[chosen], rivals, self._ask)
        features = occlusion.weigh_fields(self._usual_values, self._relevance, made.names[0])
        counts = np.log(np.maximum(self._decider.arrays.statistics.counts[rivals], 1.0))
        priors = (counts[:, 0] - counts[:, 1]).tolist()
        weighed = occlusion.weigh_sources()
        for weights, own, prior in zip(weighed, features, priors, strict=True):
            weights["features"], weights["prior"] = own, prior
        return weighed

    def _ask(self, steps: Steps, filled: Steps | None) -> Floats:
        answers = blank_answers(self, steps.head)
        self._run_stages(steps, answers, filled)
        return answers.proba

    def _usual_values(self, columns: Ints) -> Floats:
        known = (member.usual_values(columns) for member in self._members)
        return next(values for values in known if values is not None)

    def _column_weights(self) -> Floats:
        """Give the columns' weights by each member that has any, with NaN for one not seen."""
        known = [member.column_weights() for member in self._members]
        return np.array([weights for weights in known if weights is not None])

    def _relevance(self) -> Floats:
        return np.array(np.nansum(self._column_weights(), axis=0))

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
        by_member = self._column_weights()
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


def _filled_in(run: ScreenedRun, filled: Steps) -> ScreenedRun:
    filled.head["action"] = run.fields.head["action"]
    return replace(run, fields=filled)


def _add_text(reasons: Reasons, part: Reasons) -> None:
    """The neighbours are the text's if it weighed most, or if the fields cannot tell them apart."""
    by_fields = reasons["neighbors"]
    fields = max((abs(feature.weight) for feature in reasons["features"]), default=0.0)
    text = max(abs(reasons.get(source, 0.0)) for source in ("text", "vectors"))
    are_distinct = len(by_fields) > 1 and by_fields[1].distance > 0
    reasons |= part
    if not part.get("neighbors") or (are_distinct and fields > text):
        reasons["neighbors"] = by_fields
