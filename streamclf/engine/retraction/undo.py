"""Editing the example log and the join, so that they are as if some labels had never come."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from streamclf.engine.retraction import key_history
from streamclf.engine.retraction.parts import EngineParts, Marks, last_labels
from streamclf.engine.retraction.requests import BeyondReachError, Tally, Undo
from streamclf.engine.retraction.succession import Succession
from streamclf.errors import UserError
from streamclf.jit import Ints, StructArray
from streamclf.join import amendments, states
from streamclf.join import store as stores
from streamclf.join.logged_labels import DUE, LoggedLabels


def selected(request: Undo, log: LoggedLabels) -> Marks:
    """Mark the logged labels that a request takes back. Nobody gave a default label."""
    marks = _meeting(request, log.head, log.rows["given_ms"])
    marks &= log.rows["kind"] != DUE
    return marks


def early_labels(request: Undo, parts: EngineParts) -> Ints:
    """List the join's entries for such labels, whose events have yet to come."""
    entries = parts.join.in_state(states.ANY_LABEL)
    head = stores.unpacked(parts.join.store, entries).head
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
    keys = np.concatenate([store.entries["key"][early], *logged])
    return Tally(events=len(np.unique(keys)), labels=len(keys))


def require_reach(request: Undo, parts: EngineParts) -> None:
    """Refuse a request that could not be carried out whole."""
    departed, logged = parts.log.departed, parts.logged
    if not parts.log.half:
        raise BeyondReachError("no example log is kept, since labels.history_mb is 0")
    labels = sum(np.count_nonzero(log.rows["kind"] != DUE) for log in logged)
    by_time = request.since_ms is not None or request.until_ms is not None
    timed = departed.until_ms or any(log.rows["given_ms"].any() for log in logged)
    if by_time and (labels or departed.any) and not timed:
        raise UserError("these labels came with no time; set fields.time, or undo by name or id")
    if (
        not departed.any
        or (request.since_ms is not None and request.since_ms > departed.until_ms)
        or (request.labeller is not None and not departed.may_have(request.labeller))
        or (request.events and _has_every_label_of(request, parts))
    ):
        return
    reach = f"the last {labels:,} labels" if labels else "after the last label"
    cure = "name later labels"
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
    known = np.isin(request.keys, parts.join.store.entries["key"][unlearned]).tolist()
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
    counted, reports = _counts(logs), key_history.reports_in(parts)
    keys = np.concatenate([log.head["key"][m] for log, m in zip(logs, marks, strict=True)])
    succession = Succession(int(join.policy.default))
    kept, has_keys = [], bool(parts.learner.deriver.status.keys)
    before = last_labels((log.events, np.isin(log.head["key"], keys)) for log in logs if has_keys)
    for log, marked in zip(logs, marks, strict=True):
        parts.uncount(log, marked)
        kept.append(succession.rewrite(log, np.flatnonzero(np.isin(log.head["key"], keys)), marked))
    parts.log.keep_only(kept)
    counts = _counts(parts.logged)
    counts.subtract(counted)
    join.recount({**counts, "defaulted": succession.defaulted})
    outcome = succession.outcome()
    join.relabel(outcome, len(parts.learner.classes.names))
    for name, (label, *_) in outcome.items() if has_keys else ():
        features, tenant, previous = before[name]
        parts.learner.deriver.relabel(features, tenant, label, previous)
    if reports:
        key_history.follow_edit(parts, reports)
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
