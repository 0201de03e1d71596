"""Keeping the features that came from a key's labels in step with the example log."""

import numpy as np

from streamclf.engine.retraction.parts import EngineParts
from streamclf.features import columns, events
from streamclf.features.derived import revision
from streamclf.features.derived.revision import REPORT, Holder, Reports, Setting
from streamclf.jit import Ints, StructArray
from streamclf.join import logged_labels, states
from streamclf.join import store as stores
from streamclf.join.logged_labels import DUE, LoggedLabels


def setting_of(parts: EngineParts) -> Setting:
    learner, derived = parts.learner, int(events.DERIVED)
    keys = sorted(key for key in columns.keys(learner.columns) if key & derived == derived)
    horizons = learner.deriver.status.horizons.tolist()
    return Setting(keys, list(learner.classes.names), int(parts.join.policy.default), horizons)


def reports_in(parts: EngineParts) -> Reports | None:
    """Copy the log's labels, if any feature of the model comes from them."""
    if not revision.keys_by_label(setting_of(parts).keys):
        return None
    return _reports(_whole(parts.logged))


def follow_edit(parts: EngineParts, was: Reports) -> None:
    """Revise the logged and the stored events, now that the log's labels have been edited."""
    store, entries = parts.join.store, parts.join.in_state(states.ANY_EVENT)
    held, serials = stores.unpacked(store, entries), store.entries["serial"][entries]
    stored = Holder(held.head, held.features, serials, np.zeros(len(entries), np.bool_))
    should = _reports(_whole(parts.logged))
    revision.revise([*map(_holder, parts.logged), stored], was, should, setting_of(parts))
    stores.write_values(store, entries, held)


def restore_latest_labels(parts: EngineParts) -> None:
    """Give each key its latest label from the log. Taking a label back can only blank that."""
    if reports := reports_in(parts):
        rows = reports.labels["event"][np.sort(_by_event(reports)[1])]
        parts.learner.deriver.restate(reports.holder.head[rows], reports.holder.features)


def foresee_corrections(log: LoggedLabels, setting: Setting) -> None:
    """Revise a copy of the log, as if each event's first report had named its last label.

    A report that corrects a default label is its event's first, so it is foreseen no earlier.
    """
    if revision.keys_by_label(setting.keys):
        was = _reports(log)
        first, last = _by_event(was)
        labels = was.labels.copy()
        labels["label"][first] = labels["label"][last]
        revision.revise([was.holder], was, was._replace(labels=labels[np.sort(first)]), setting)


def _whole(logs: list[LoggedLabels]) -> LoggedLabels:
    return logged_labels.gathered([(log, np.ones(len(log.rows), np.bool_)) for log in logs])


def _holder(log: LoggedLabels) -> Holder:
    rows = log.rows
    return Holder(
        log.head, log.events.features, rows["events"] - rows["waited"], rows["replicated"]
    )


def _reports(log: LoggedLabels) -> Reports:
    rows = np.flatnonzero((log.rows["kind"] != DUE) & (log.rows["previous"] != log.head["label"]))
    labels: StructArray = np.zeros(len(rows), REPORT)
    labels["event"], labels["label"] = rows, log.head["label"][rows]
    labels["events"], labels["previous"] = log.rows["events"][rows], log.rows["previous"][rows]
    return Reports(_holder(log), labels)


def _by_event(reports: Reports) -> tuple[Ints, Ints]:
    """Find the first and the last report of each event."""
    keys = reports.holder.head["key"][reports.labels["event"]]
    order = np.argsort(keys, kind="stable")
    begins = (reports.labels["previous"][order] < 0) | (keys[order] != np.roll(keys[order], 1))
    begins[:1] = True
    return order[begins], order[np.roll(begins, -1)]
