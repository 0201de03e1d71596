"""The model of a stream that has tenants. It wraps whichever model the settings name."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamclf import limits
from streamclf.jit import StructArray
from streamclf.models.base import STEP, Answers, Model, NameLookup, Steps
from streamclf.models.ensemble.attribution import log_odds
from streamclf.models.erased import Erased
from streamclf.models.explainable import Explainable, Predictions, Reasons, blank_answers
from streamclf.models.tenants import correction, standing
from streamclf.models.tenants.answering import FAIR_AGREEMENT, MOST_LEAD, answer_steps, new_scratch
from streamclf.models.tenants.routing import ROUTING, RoutedSteps, route_steps
from streamclf.models.tenants.standing import ALL, KNOWN_CLASS, OTHERS, TENANT
from streamclf.persist.state import State

_SHORTEST_PERIOD, _LONGEST_PERIOD = 16, 2048  # in labels; between them, an eighth of those so far
_LONGEST_RUN = 4096
_FOUNDER_SHARE, _SMALL_SHARE = 1 / 4, 1 / 6  # of all labels
_FIRST_LABELS = 32  # With fewer, shares mean little.
_FEW_OTHERS, _MANY_OTHERS = 200, 4096  # labels that are not the founder's
_CLEAR_LEAD = MOST_LEAD / 3
_SEED_LABELS = 1000  # A model that was trained without tenants counts as a founder with so many.
_TRAITS = "rich_tokens", "reports_drift", "learns_from_answers", "derives_features", "recent_ids"


class TenantModel(Explainable):
    """Routes steps to the shared models, corrects their answers, and reviews the tenants."""

    keeps_traces = True

    def __init__(self, new_model: Callable[[], Model], positive: str) -> None:
        self._new_model, self._shared = new_model, [new_model()]
        for trait in _TRAITS:
            setattr(self, trait, getattr(self._shared[ALL], trait))
        self._column = len(self._shared[ALL].logit_names)
        self.logit_names = (*self._shared[ALL].logit_names, "tenants_all", "tenants_others")
        self._table, self._corrections = standing.create(), correction.create()
        self._status = self._table.status[0]
        self._positive, self._status.positive = positive, -1
        self._scratch = new_scratch(limits.CLASSES)
        self._room, self._names = (0, 0), list[NameLookup]()

    def resize(self, columns: int, classes: int) -> None:
        self._room = max(columns, self._room[0]), max(classes, self._room[1])
        for model in self._shared:
            model.resize(columns, classes)

    def bind_names(self, names: NameLookup) -> None:
        self._names, slot = [names], names.slot(self._positive)
        self._status.positive = -1 if slot is None else slot
        for model in self._shared:
            model.bind_names(names)

    def run(self, steps: Steps, answers: Answers) -> None:
        begin, room = 0, min(len(steps.head), _LONGEST_RUN)
        proba = np.empty((2, room, answers.proba.shape[1]))
        routed = RoutedSteps(np.empty(room, ROUTING), np.empty((2, room), STEP), proba)
        while begin < len(steps.head):
            end = route_steps(self._table, steps.head, answers, self._column, begin, routed)
            for at, model in enumerate(self._shared):
                logits = answers.logits[begin:end]
                own = Answers(proba[at, : end - begin], np.zeros_like(logits) if at else logits)
                model.run(steps._replace(head=routed.heads[at, : end - begin]), own)
            arrays = self._table, self._corrections, self._scratch
            answer_steps(*arrays, steps, answers, self._column, begin, end, routed)
            if self._status.left <= 0:
                self._review()
            begin = end

    # Reviews.

    def _review(self) -> None:
        status, tenants = self._status, standing.in_use(self._table)
        if len(tenants) + _LONGEST_PERIOD + 1 >= len(self._table.rows):
            stale = tenants["seen"] < np.quantile(tenants["seen"], 1 / 4)
            self._drop_tenants(stale & ~tenants["is_founder"])
        if len(self._shared) > 1:
            self._part_company()
            self._judge_founder()
        else:
            self._look_for_founder()
        self._take_votes()
        self._corrections = correction.tidied(self._corrections)
        status.period += 1
        status.left = min(max(status.labels // 8, _SHORTEST_PERIOD), _LONGEST_PERIOD)

    def _panel(self) -> StructArray:
        return self._table.rows[self._table.panel[self._table.panel > 0]]

    def _founder(self) -> StructArray:
        tenants = standing.in_use(self._table)
        return tenants[tenants["is_founder"]] if len(self._shared) > 1 else tenants[:0]

    def _take_votes(self) -> None:
        """Mute dissenters only while they are no majority: if they are, the world has changed."""
        status, panel, founder = self._status, self._panel(), self._founder()
        status.corrects = status.rows > 2
        status.fair_labels = 2 * np.count_nonzero(_is_contrary(panel)) <= len(panel)
        others = panel[~panel["is_founder"]]
        for model, voters in (ALL, founder if len(founder) else panel), (OTHERS, others):
            against = _is_contrary(voters) | (voters["dissents"][:, model] > 0)
            status["mutes"][model] = 2 * np.count_nonzero(against) <= len(voters)
        status.lead = _CLEAR_LEAD if _margin_for_others(others) > 0 else -_CLEAR_LEAD

    def _look_for_founder(self) -> None:
        labels, tenants = self._status.labels, standing.in_use(self._table)
        if labels < _FIRST_LABELS or not 1 < len(tenants) <= _FEW_OTHERS:
            return
        largest = tenants[tenants["given"].argmax()]
        if largest.given >= _FOUNDER_SHARE * labels and labels - largest.given <= _FEW_OTHERS:
            largest.is_founder = True
            self._add_model()

    def _part_company(self) -> None:
        """If the founder is at odds with the others, move all who agree with them to their model.

        The founder's follows drift, so it can seem to suit them for as long as they keep teaching.
        """
        founder, panel = self._founder()[0], self._panel()
        is_outvoted = _margin_for_others(panel[~panel["is_founder"]]) > 1
        flags_nothing = not founder.other_labels and founder.first_label != self._status.positive
        is_lenient = flags_nothing and founder.labels >= 2 * _FIRST_LABELS
        if is_outvoted or is_lenient or founder["dissents"][OTHERS]:
            tenants = standing.in_use(self._table)
            agree = (tenants["lead"] != 0) & (tenants["dissents"][:, OTHERS] == 0)
            tenants["lead"][agree] = MOST_LEAD

    def _judge_founder(self) -> None:
        """Go back to one model, once the others have taught enough to say which."""
        labels, given, panel = self._status.labels, self._founder()[0].given, self._panel()
        if not (given < _SMALL_SHARE * labels or labels - given >= _MANY_OTHERS):
            return
        margin = _margin_for_others(panel[~panel["is_founder"]])
        if margin < 0:
            self._keep_model(ALL)
        elif margin > 0 and given < _FOUNDER_SHARE * labels:
            self._keep_model(OTHERS)

    def _add_model(self) -> Model:
        self._shared.append(model := self._new_model())
        model.resize(*self._room)
        for names in self._names:
            model.bind_names(names)
        self._status.models = len(self._shared)
        return model

    def _keep_model(self, kept: int) -> None:
        """Make one of the two shared models the only one."""
        status, tenants = self._table.status, standing.in_use(self._table)
        self._shared = [self._shared[kept]]
        for by_model in (
            *(status[name] for name in ("learned", "commonest")),
            *(tenants[name] for name in ("dissent", "dissents")),
        ):
            by_model[:, ALL], by_model[:, OTHERS] = by_model[:, kept], 0
        status["models"], tenants["is_founder"], tenants["lead"], tenants["period"] = 1, False, 0, 0

    def _drop_tenants(self, dropped: np.ndarray) -> None:
        tenants, cells = standing.in_use(self._table), self._corrections.cells
        cells[np.isin(cells["owner"], tenants["serial"][dropped])] = 0
        standing.set_rows(self._table, tenants[~dropped])

    # Forgetting.

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        for model in self._shared:
            model.forget(columns, classes)
        self._corrections.scales[list(columns)] = 0
        if slots := list(classes):
            cells = self._corrections.cells
            cells[np.isin(cells["label"], slots)] = 0
            self._status["given"][slots] = self._status["learned"][:, slots] = 0

    def erase(self, erased: Erased) -> None:
        for model in self._shared:
            model.erase(erased)

    def erase_tenant(self, code: int) -> None:
        """Forget a tenant's correction and standing. A founder takes its model with it."""
        if np.uint64(code) in self._founder()["key"]:
            self._keep_model(OTHERS)
        if (theirs := standing.in_use(self._table)["key"] == np.uint64(code)).any():
            self._drop_tenants(theirs)
            self._take_votes()

    # What it knows.

    def explain_all(self, made: Predictions) -> list[Reasons]:
        """Give the shared model's reasons, with no neighbour that is another tenant's."""
        codes, places = np.unique(made.steps.head["tenant"], return_inverse=True)
        models = np.array([self._model_for(code) for code in codes])[places]
        explained: dict[int, Reasons] = {}
        for model in np.unique(models).tolist():
            own = np.flatnonzero(models == model).tolist()
            steps = made.steps._replace(head=made.steps.head[own])
            part = Predictions(steps, made.proba[own], [made.names[at] for at in own])
            explained.update(zip(own, _explain_by(self._shared[model], part), strict=True))
        for reasons in explained.values():
            if "neighbors" in reasons:
                reasons["neighbors"] = [n for n in reasons["neighbors"] if n.id is not None]
        return [explained[at] for at in range(len(models))]

    def _model_for(self, code: np.uint64) -> int:
        tenants = standing.in_use(self._table)
        own = tenants[tenants["key"] == code]
        prefers_others = own["lead"].sum() + self._status.lead > 0 and not own["is_founder"].any()
        return len(self._shared) - 1 if prefers_others else ALL

    @property
    def _leading(self) -> Model:
        """The shared model that a new tenant gets."""
        return self._shared[-1 if self._status.lead > 0 else ALL]

    def describe(self, names: NameLookup) -> dict[str, Any]:
        return self._leading.describe(names)

    def report(self) -> dict[str, Any]:
        tenants, leading = standing.in_use(self._table), self._shared.index(self._leading)
        dissenting = tenants["dissents"][:, leading] | (tenants["is_founder"] & (leading == OTHERS))
        counts = {"known": len(tenants), "dissenting": int(np.count_nonzero(dissenting))}
        return self._leading.report() | {"tenants": counts}

    @property
    def nbytes(self) -> int:
        own = self._corrections.cells.nbytes + int(self._status.rows) * TENANT.itemsize
        return own + sum(model.nbytes for model in self._shared)

    def state(self) -> State:
        own = self._corrections
        arrays = {"status": self._table.status, "tenants": standing.in_use(self._table)}
        arrays |= {"cells": own.cells, "totals": own.totals, "word_counts": own.word_counts}
        arrays |= {"scales": own.scales[: self._room[0]]}
        models = {f"shared {at}": model.state() for at, model in enumerate(self._shared)}
        return State(parts=models | {"tenants": State(arrays=arrays)})

    def restore(self, state: State) -> None:
        """A model that was saved without tenants becomes what all of them start from."""
        if "tenants" not in state.parts:
            self._shared[ALL].restore(state)
            self._adopt_seed()
            return
        self._shared[ALL].restore(state.parts["shared 0"])
        if "shared 1" in state.parts:
            self._add_model().restore(state.parts["shared 1"])
        self._restore_tenants(state.parts["tenants"])

    def _adopt_seed(self) -> None:
        seed = np.zeros(1, TENANT)
        seed["serial"] = self._status.serials = 1
        for name in ("given", "seen", "labels", "weight", "agreements"):
            seed[name] = self._status.labels = _SEED_LABELS
        self._status["learned"][ALL, : self._room[1]] = KNOWN_CLASS
        standing.set_rows(self._table, seed)

    def _restore_tenants(self, saved: State) -> None:
        saved.require("table of tenants", 1)
        status, tenants = self._status, saved.array("tenants", TENANT)
        cells = saved.array("cells", correction.CORRECTION_CELL)
        scales = saved.array("scales", correction.COLUMN_SCALE)
        saved.load_into("status", self._table.status)
        status.rows, commonest = 1, status["commonest"]
        if (
            status.models != len(self._shared)
            or np.count_nonzero(tenants["is_founder"]) != status.models - 1
            or not 0 < status.left <= min(_LONGEST_PERIOD, len(self._table.rows) - 1 - len(tenants))
            or not 0 <= commonest.min() <= commonest.max() < limits.CLASSES
            or len(cells) < correction.FIRST_CELLS
            or len(cells).bit_count() != 1
        ):
            raise ValueError("the table of tenants does not match its counts")
        standing.set_rows(self._table, tenants)
        own = self._corrections = self._corrections._replace(cells=cells)
        own.scales[: len(scales)] = scales
        saved.load_into("totals", own.totals)
        saved.load_into("word_counts", own.word_counts)


def _explain_by(shared: Model, made: Predictions) -> list[Reasons]:
    """Have a shared model explain the final choices. What the correction adds is the `tenant`."""
    if not isinstance(shared, Explainable):
        return [shared.explain(made.steps, at, names) for at, names in enumerate(made.names)]
    answers = blank_answers(shared, made.steps.head)
    shared.run(made.steps._replace(head=made.steps.head.copy()), answers)
    uncorrected = made._replace(proba=answers.proba)
    explained, rivals = shared.explain_all(uncorrected), uncorrected.rivals()
    weights = log_odds(made.proba, rivals) - log_odds(answers.proba, rivals)
    for at in np.flatnonzero(rivals[:, 1] >= 0).tolist():
        explained[at]["tenant"] = float(weights[at])
    return explained


def _is_contrary(tenants: StructArray) -> np.ndarray:
    """Mark the tenants whose labels hardly ever agree with the model."""
    return np.asarray(tenants["agreements"] < FAIR_AGREEMENT * tenants["labels"])


def _margin_for_others(others: StructArray) -> int:
    """Count the votes for the model without the founder, less those against, which include its."""
    lead = others["lead"]
    return int(np.count_nonzero(lead >= _CLEAR_LEAD) - np.count_nonzero(lead <= -_CLEAR_LEAD)) - 1
