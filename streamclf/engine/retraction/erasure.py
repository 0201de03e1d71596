"""Finding the events to be erased, and clearing them from every component that holds them.

A component that holds anything of single events takes part by a function in `_HOLDERS`. One that
holds whole `Events`, among which erased ones can be recognised, is also listed in `_held`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from streamclf.engine.retraction.parts import EngineParts, Marks, last_labels, owned
from streamclf.engine.retraction.requests import Erase, Tally
from streamclf.features import events
from streamclf.features.events import FEATURE, Events
from streamclf.jit import Ints, StructArray
from streamclf.jit.arrays import spans
from streamclf.join import states
from streamclf.join import store as stores
from streamclf.join.logged_labels import DUE
from streamclf.metrics.groups import erase_groups

Keys = NDArray[np.uint64]


@dataclass
class Erasure:
    """A request, with all that has been found of its events."""

    request: Erase
    shard: int | None
    """It is None while another shard's word is acted on, which leaves this one's own events."""
    keys: Keys
    features: StructArray
    """The events' features, end to end."""
    groups: NDArray[np.uint32]
    """The events' groups."""
    labellers: set[int] = field(default_factory=set)
    first_changed: int | None = None
    """The first generation of the log that has lost a row."""


def matching(request: Erase, held: Events) -> Marks:
    """Mark the events that a request erases."""
    head = events.filled_arrays(held)["head"]
    marks = np.isin(head["key"], request.keys)
    if request.conditions or request.whole_tenant is not None:
        met = [each.met_by(held) for each in request.conditions]
        marks |= reduce(np.logical_and, met, _in_scope(request, head))
    return marks


def _in_scope(request: Erase, head: StructArray) -> Marks:
    if request.tenant is None:
        return np.ones(len(head), np.bool_)
    marks: Marks = head["tenant"] == np.uint64(request.tenant)
    return marks


def find(request: Erase, parts: EngineParts, shard: int | None, known: Keys) -> Erasure:
    """Look for a request's events, of which another shard may have `known` some."""
    keys, features = [request.keys, known], [np.empty(0, FEATURE)]
    groups = [np.empty(0, np.uint32)]
    if request.whole_tenant is not None:
        keys.append(parts.learner.recent_keys(request.whole_tenant))
    for held in _held(parts):
        marks = matching(request, held)
        keys.append(held.head["key"][: len(marks)][marks])
        features.append(_features_of(held, marks))
        groups.append(held.head["group"][: len(marks)][marks])
    found = np.unique(np.concatenate(keys)), np.concatenate(features), np.concatenate(groups)
    return Erasure(request, shard, *found)


def tally(request: Erase, parts: EngineParts, shard: int) -> Tally:
    """Count the events of one shard that a request erases, and their logged labels."""
    entries, labels = _stored(request, parts, states.ANY_EVENT), 0
    keys = [parts.join.store.entries["key"][entries]]
    for log in parts.logged:
        own = owned(log, shard)
        marks = matching(request, log.events) & own
        keys.append(log.head["key"][marks])
        if request.labeller is not None:
            marks |= own & (log.head["labeller"] == request.labeller) & _in_scope(request, log.head)
        labels += int(np.count_nonzero(marks & (log.rows["kind"] != DUE)))
    return Tally(events=len(np.unique(np.concatenate(keys))), labels=labels)


def erase(erasure: Erasure, parts: EngineParts) -> None:
    for holder in _HOLDERS:
        holder(erasure, parts)


def _held(parts: EngineParts) -> Iterator[Events]:
    store = parts.join.store
    yield from stores.pieces(store, np.arange(stores.length(store)))
    yield from (log.events for log in parts.logged)


def _stored(request: Erase, parts: EngineParts, mask: int) -> Ints:
    """List the join's entries, among those in some states, that a request erases."""
    entries = parts.join.in_state(mask)
    marks = [matching(request, held) for held in stores.pieces(parts.join.store, entries)]
    return np.asarray(entries[np.concatenate(marks)])


def _features_of(held: Events, marks: Marks) -> StructArray:
    head = held.head[: len(marks)][marks]
    features: StructArray = held.features[spans(head["first"].astype(int), head["last"])[1]]
    return features


def _from_history(erasure: Erasure, parts: EngineParts) -> None:
    """Take the events out of their keys' history, and drop the whole past of a named key."""
    request, store, deriver = erasure.request, parts.join.store, parts.learner.deriver
    own = erasure.shard is not None
    marked = [
        (log.events, matching(request, log.events) & (own | ~owned(log, 0))) for log in parts.logged
    ]
    if own:
        stored = stores.unpacked(store, _stored(request, parts, states.ANY_EVENT))
        marked.append((stored, np.ones(len(stored.head), np.bool_)))
    for event in last_labels(marked).values():
        deriver.erase_event(*event)
    if request.whole_tenant is not None:
        deriver.erase_tenant(request.whole_tenant)
    values = request.conditions[0].features() if len(request.conditions) == 1 else []
    deriver.erase_values(np.array(values, FEATURE), request.tenant)


def _from_log(erasure: Erasure, parts: EngineParts) -> None:
    kept = []
    for log in parts.logged:
        marks = matching(erasure.request, log.events)
        if erasure.shard is None:
            marks &= ~owned(log, 0)
        parts.uncount(log, marks)
        erasure.labellers.update(log.head["labeller"][marks].tolist())
        kept.append(~marks)
    erasure.first_changed = parts.log.keep_only(kept)


def _from_join(erasure: Erasure, parts: EngineParts) -> None:
    """Remove the waiting and remembered events, and the labels that wait for any of them."""
    join = parts.join
    labels = join.in_state(states.ANY_LABEL)
    entries = labels[np.isin(join.store.entries["key"][labels], erasure.keys)]
    if erasure.shard is not None:
        entries = np.union1d(entries, _stored(erasure.request, parts, states.ANY))
    join.erase(entries)


def _from_models(erasure: Erasure, parts: EngineParts) -> None:
    """Clear the windows and samples of the model, and of its copies in the checkpoints."""
    learner, request = parts.learner, erasure.request
    is_sought = request.conditions or request.whole_tenant is not None
    kept = [stores.filled(parts.join.store)["key"], *(log.head["key"] for log in parts.logged)]
    cleared = np.concatenate(kept) if is_sought else None
    learner.erase(request, erasure.keys, cleared)
    for generation in parts.log.generations:
        earlier = generation.checkpoint.learner(learner, parts.config, learner.classes)
        earlier.erase(request, erasure.keys, cleared)
        generation.checkpoint.knowledge = earlier.knowledge().copy()


def _from_dictionaries(erasure: Erasure, parts: EngineParts) -> None:
    """Forget the names of the categories that no other event has, and of fields that none had."""
    features, conditions = erasure.features, erasure.request.conditions
    named = [code for condition in conditions for code in condition.codes]
    is_category = features["key"] & events.TYPE_BITS == events.CATEGORY
    codes = np.union1d(features["value"][is_category], named)
    for held in _held(parts):
        values = events.filled_arrays(held)["features"]["value"]
        codes = np.setdiff1d(codes, values[np.isin(values, codes)])
    parts.learner.encoder.forget_names(codes, features["key"])


def _from_groups(erasure: Erasure, parts: EngineParts) -> None:
    """Forget the scores of a value that is named, and of any that no other event has."""
    store = parts.join.store
    stored = store.layouts.head["group"][stores.filled(store)["layout"]]
    kept = [stored, *(log.head["group"] for log in parts.logged)]
    codes = np.append(np.setdiff1d(erasure.groups, np.concatenate(kept)), erasure.request.group)
    for scores in parts.evaluator.state(), *(g.checkpoint.scores for g in parts.log.generations):
        if "groups" in scores.parts:
            erase_groups(scores.parts["groups"], codes)


def _from_labellers(erasure: Erasure, parts: EngineParts) -> None:
    if erasure.request.labeller is not None:
        parts.labellers.erase(erasure.request.labeller)
    for code in erasure.labellers - parts.labellers.tallies.keys():
        parts.labellers.erase(code)


_HOLDERS: tuple[Callable[[Erasure, EngineParts], None], ...] = (
    _from_history,
    _from_log,
    _from_join,
    _from_models,
    _from_dictionaries,  # This asks what the log and the join still hold.
    _from_groups,
    _from_labellers,
)
