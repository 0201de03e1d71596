"""Editing the example log and the join, so that they are as if some labels had never come."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from streamclf.engine.retraction.parts import EngineParts, Marks, last_labels
from streamclf.engine.retraction.requests import BeyondReachError, Tally, Undo
from streamclf.errors import UserError
from streamclf.features.events import UNWEIGHTED
from streamclf.jit import Ints, StructArray
from streamclf.join import amendments, states
from streamclf.join.amendments import Relabelling
from streamclf.join.logged_labels import DUE, GIVEN, HELD, LoggedLabels


def selected(request: Undo, log: LoggedLabels) -> Marks:
    """Mark the logged labels that a request takes back. Nobody gave a default label."""
    marks = _meeting(request, log.head, log.rows["given_ms"])
    marks &= log.rows["kind"] != DUE
    return marks


def early_labels(request: Undo, parts: EngineParts) -> Ints:
    """List the join's entries for such labels, whose events have yet to come."""
    entries = parts.join.in_state(states.ANY_LABEL)
    head = parts.join.store.events.head[entries]
    return entries[_meeting(request, head, head["time_ms"] - parts.join.clock.offset_ms)]


def _meeting(request: Undo, head: StructArray, times_ms: Ints) -> Marks:
    marks = np.isin(head["key"], request.keys) if request.events else np.ones(len(head), np.bool_)
    if request.labeller is not None:
        marks &= head["labeller"] == request.labeller
    if request.tenant is not None:
        marks &= head["tenant"] == np.uint64(request.tenant)
    if request.since_ms is not None:
        marks &= (times_ms != 0) & (times_ms >= request.since_ms)
    if request.until_ms is not None:
        marks &= (times_ms != 0) & (times_ms <= request.until_ms)
    return marks


def tally(parts: EngineParts, marks: Sequence[Marks], early: Ints) -> Tally:
    """Count marked labels and their events. An early label counts where it was read."""
    store = parts.join.store
    early = early[store.entries["state"][early] == states.EARLY]
    logged = (log.head["key"][marked] for log, marked in zip(parts.logged, marks, strict=True))
    keys = np.concatenate([store.events.head["key"][early], *logged])
    return Tally(events=len(np.unique(keys)), labels=len(keys))


def require_reach(request: Undo, parts: EngineParts) -> None:
    """Refuse a request that could not be carried out whole."""
    departed, logged = parts.log.departed, parts.logged
    if not parts.log.half:
        raise BeyondReachError("no example log is kept, since labels.history_mb is 0")
    labels = sum(np.count_nonzero(log.rows["kind"] != DUE) for log in logged)
    by_time = request.since_ms is not None or request.until_ms is not None
    if by_time and labels and not any(log.rows["given_ms"].any() for log in logged):
        raise UserError("these labels came with no time; set fields.time, or undo by name or id")
    if (
        not departed.any
        or (request.since_ms is not None and request.since_ms > departed.until_ms)
        or (request.labeller is not None and not departed.may_have(request.labeller))
        or (request.events and _has_every_label_of(request, parts))
    ):
        return
    reach, cure = f"the last {labels:,} labels", "name later labels"
    if departed.until_ms:
        moment = datetime.fromtimestamp(departed.until_ms // 1000 + 1, UTC)
        reach, cure = f"{moment:%Y-%m-%dT%H:%M:%SZ} ({reach})", "undo since then"
    raise BeyondReachError(
        f"nothing was undone, because the example log reaches back only to {reach}; {cure}, "
        "and raise labels.history_mb for the future"
    )


def _has_every_label_of(request: Undo, parts: EngineParts) -> bool:
    """Tell whether each event that is named has its first label in the log, or has none."""
    whole: dict[int, bool] = {}
    for log in parts.logged:
        named = np.isin(log.head["key"], request.keys)
        head, rows = log.head[named], log.rows[named]
        was_held = (rows["kind"] == DUE) & (head["label"] != parts.join.policy.default)
        firsts = (rows["previous"] < 0) & ~was_held
        for key, is_first in zip(head["key"].tolist(), firsts.tolist(), strict=True):
            whole.setdefault(key, is_first)
    unlearned = parts.join.in_state(states.WAITING | states.CENSORED | states.ANY_LABEL)
    known = np.isin(request.keys, parts.join.store.events.head["key"][unlearned]).tolist()
    return all(
        whole.get(key, unlabelled) for key, unlabelled in zip(request.events, known, strict=True)
    )


def take_back(parts: EngineParts, marks: Sequence[Marks], early: Ints) -> int | None:
    """Remove the marked labels, and give the first generation of the log that has changed."""
    join, logs = parts.join, parts.logged
    changed = next((index for index, marked in enumerate(marks) if marked.any()), None)
    amendments.remove(join.store, early)
    if changed is None:
        return None
    counted = _counts(logs)
    keys = np.concatenate([log.head["key"][m] for log, m in zip(logs, marks, strict=True)])
    history = _LabelHistory(int(join.policy.default))
    kept, before = [], last_labels((log.events, np.isin(log.head["key"], keys)) for log in logs)
    for log, marked in zip(logs, marks, strict=True):
        parts.uncount(log, marked)
        kept.append(history.rewrite(log, np.flatnonzero(np.isin(log.head["key"], keys)), marked))
    parts.log.keep_only(kept)
    counts = _counts(parts.logged)
    counts.subtract(counted)
    join.recount({**counts, "defaulted": history.defaulted})
    outcome = history.outcome()
    join.relabel(outcome, len(parts.learner.classes.names))
    for name, (label, *_) in outcome.items():
        features, tenant, previous = before[name]
        parts.learner.deriver.relabel(features, tenant, label, previous)
    return changed


def _counts(logs: Sequence[LoggedLabels]) -> Counter[str]:
    """Give what the rows have added to the join's counts."""
    counts: Counter[str] = Counter()
    for log in logs:
        rows = log.rows
        given = (rows["kind"] != DUE) & ~rows["replicated"] & ~rows["inherited"]
        first, repeats = rows["previous"] < 0, rows["previous"] == log.head["label"]
        kinds = {"labelled": first, "repeated": repeats, "corrections": ~first & ~repeats}
        for name, marked in (kinds | {"matched": ~rows["carried"]}).items():
            counts[name] += int(np.count_nonzero(given & marked))
    return counts


@dataclass(slots=True)
class _Standing:
    """One event's label, after the rows so far that are kept."""

    label: int
    weight: float
    was_held: bool = False
    """Its last row was a held label, whether or not that is kept."""
    lost_its_own: bool = False
    """The label that it came with has been taken back."""
    changed: bool = False


class _LabelHistory:
    """It follows events through the log, and lets a label give way to the one that it replaced."""

    def __init__(self, default: int) -> None:
        self._default = default
        self._events: dict[tuple[int, int], _Standing] = {}
        self.defaulted = 0
        """How many more events now have the default label."""

    def rewrite(self, log: LoggedLabels, rows: Ints, dropped: Marks) -> Marks:
        """Amend some rows for the loss of the `dropped` ones, and mark those to be kept."""
        head, about = log.head[rows], log.rows[rows]
        kept = np.ones(len(dropped), np.bool_)
        names = zip(head["key"].tolist(), head["fingerprint"].tolist(), strict=True)
        for at, (row, name) in enumerate(zip(rows.tolist(), names, strict=True)):
            kept[row] = self._follow(name, head[at], about[at], dropped[row])
        log.head[rows], log.rows[rows] = head, about
        return kept

    def _follow(self, name: tuple[int, int], event: np.void, row: np.void, dropped: bool) -> bool:
        kind, previous, previous_weight = row["kind"], int(row["previous"]), row["previous_weight"]
        standing = self._events.get(name)
        if standing is None or (previous < 0 and not (kind == DUE and standing.was_held)):
            standing = self._events[name] = _Standing(previous, previous_weight)
        standing.was_held = kind == HELD
        standing.changed |= dropped
        standing.lost_its_own |= dropped and row["carried"]
        if dropped and kind == GIVEN and row["carried"] and self._default >= 0:
            kind = row["kind"] = DUE  # It was part of a history, in which every event is learned.
            event["labeller"] = 0
        elif dropped:
            return False
        if kind == DUE and standing.changed:
            self.defaulted += standing.label < 0 and not row["replicated"] and not row["inherited"]
            event["label"] = standing.label if standing.label >= 0 else self._default
            event["weight"] = standing.weight
        elif standing.changed:
            row["previous"], row["previous_weight"] = standing.label, standing.weight
            if event["weight"] == previous_weight:  # It had none of its own.
                event["weight"] = standing.weight
        if event["label"] != standing.label:
            weight = 1.0 if event["weight"] == UNWEIGHTED else event["weight"]
            standing.label, standing.weight = int(event["label"]), float(weight)
        return True

    def outcome(self) -> dict[tuple[int, int], Relabelling]:
        """Give what each event is left with, by its key and fingerprint."""
        return {
            name: Relabelling(standing.label, standing.weight, standing.lost_its_own)
            for name, standing in self._events.items()
            if standing.changed
        }
