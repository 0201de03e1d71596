"""Revising the features that events were given from their keys' labels, once those have changed.

Each key's history is replayed twice, with the labels as they were and as they should have been.
Where the first replay gives what an event has, the event gets what the second gives. Elsewhere some
of the history is older than the events at hand, and the event gains the difference of the two.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.features import events
from streamclf.features.derived import catalogue, key_table
from streamclf.features.derived.catalogue import FIELD_SHIFT, Derived, class_bits
from streamclf.features.derived.derivation import CANDIDATE, moment_at
from streamclf.jit import Floats, Ints, Struct, StructArray, inline, int64, kernel, struct_dtype

_SIGHTING = struct_dtype(
    key=np.uint64,
    tenant=np.uint64,
    serial=np.int64,  # how many events had come once it had; with the key, this names the event
    moment=np.float64,  # on the history's clock, or NaN if no history has counted the event
    value=np.float64,  # that of the key in hand, or NaN
    shows_key=np.bool_,  # it has a feature from that key's history, which was then being kept
    first=np.int64,  # its features, in its holder
    last=np.int64,
)

REPORT = struct_dtype(
    event=np.int64,  # the index of its event, in the holder of the reports
    events=np.int64,  # how many events had come by then
    label=np.int64,
    previous=np.int64,  # the label that it replaced, or -1
)

_ACT = struct_dtype(
    kind=np.int64,
    sighting=np.int64,
    label=np.int64,
    previous=np.int64,
    priors=(np.float64, (2, key_table.CLASSES)),  # each class's share of all labels, in each replay
)
_WAS, _SHOULD, _READ, _COUNT = range(4)  # The first two are a report in one of the replays.
_CLOSE = 1e-9


class Holder(NamedTuple):
    """Some events, each with its serial number. An event may be in several holders."""

    head: StructArray
    features: StructArray
    serials: Ints
    foreign: NDArray[np.bool_]
    """This marks the events of other shards, whose serials mean nothing here."""


class Reports(NamedTuple):
    """The labels of one replay, in order, and the holder of their events."""

    holder: Holder
    labels: StructArray  # of REPORT


class Setting(NamedTuple):
    """What the features were derived under."""

    keys: list[int]
    """These are the derived features that the model has columns for."""
    classes: list[str]
    default: int
    horizons: list[float]


def keys_by_label(keys: Iterable[int]) -> list[int]:
    """Pick out the derived features that come from labels."""
    statistics = range(catalogue.REPORTS, catalogue.LATEST_LABEL + 1)
    return [key for key in keys if Derived.of(key).statistic in statistics]


def revise(targets: Sequence[Holder], was: Reports, should: Reports, setting: Setting) -> None:
    """Change the features of the events in `targets`."""
    holders = [*targets, was.holder, should.holder]
    starts = np.cumsum([0, *(len(holder.serials) for holder in holders)])
    foreign = np.concatenate([holder.foreign for holder in holders])
    keys = keys_by_label(setting.keys)
    bits = np.array(list(map(class_bits, setting.classes)), np.uint32)
    for field in sorted({Derived.of(key).field for key in keys}):
        seen = np.concatenate([_sightings(holder, field) for holder in holders])
        _place_by_moment(seen, foreign)
        wanted = _wanted([key for key in keys if Derived.of(key).field == field], bits.tolist())
        reports = [(starts[-3], was.labels), (starts[-2], should.labels)]
        for holder, begin, end in zip(targets, starts, starts[1:], strict=False):
            acts = _acts(seen, range(begin, end), reports, setting.default)
            rows, horizons = np.zeros(3, key_table.KEY_ROW), np.array(setting.horizons)
            replay = _Replay(seen, wanted, bits, horizons, rows)
            _replay(acts, replay, holder.features, setting.default)


def _sightings(holder: Holder, field: int) -> StructArray:
    seen = np.zeros(len(holder.serials), _SIGHTING)
    for name in "key", "tenant", "first", "last":
        seen[name] = holder.head[name]
    seen["serial"] = holder.serials
    _read_sightings(seen, holder.features, np.uint64(field))
    return seen


@kernel
def _read_sightings(seen: StructArray, held: StructArray, field: np.uint64) -> None:
    for event in seen:
        features = held[event.first : event.last]
        at = moment_at(features)
        event.moment, event.value = features[at].value if at >= 0 else math.nan, math.nan
        for feature in features:
            if feature.key >> FIELD_SHIFT != field:
                continue
            if catalogue.is_derived(feature.key):
                event.shows_key |= catalogue.statistic_of(feature.key) >= catalogue.EVENTS
            elif feature.key & events.TYPE_BITS != events.TEXT:
                event.value = feature.value


def _place_by_moment(seen: StructArray, foreign: NDArray[np.bool_]) -> None:
    """Put each of another shard's events after the last of this one's that is no later."""
    if foreign.any():
        own = seen[~foreign]
        own = own[np.argsort(own["serial"], kind="stable")]
        moments = np.maximum.accumulate(np.nan_to_num(own["moment"]))
        places = np.searchsorted(moments, seen["moment"][foreign], side="right")
        seen["serial"][foreign] = np.append(seen["serial"].min() - 1, own["serial"])[places]


def _wanted(keys: list[int], classes: list[int]) -> StructArray:
    counted = {bits: slot for slot, bits in enumerate(classes[: key_table.CLASSES])} | {0: 0}
    listed = [
        (key, catalogue.UNITS.get(statistic, 0.0), 0, statistic, horizon, counted[subject])
        for key, (statistic, _, subject, horizon) in zip(keys, map(Derived.of, keys), strict=True)
        if subject in counted
    ]
    return np.array(listed, CANDIDATE)


def _acts(
    seen: StructArray, read: range, reports: list[tuple[int, StructArray]], default: int
) -> StructArray:
    """List what happened to each value of the key in turn. An event is read, and then counted."""
    by_name = np.lexsort((seen["key"], seen["serial"]))
    names = seen[["key", "serial"]][by_name]
    counted = by_name[np.append(True, names[1:] != names[:-1])[: len(names)]]
    watched_from = seen["serial"][seen["shows_key"]].min(initial=np.iinfo(np.int64).max)
    counted = counted[seen["serial"][counted] >= watched_from]
    parts: list[tuple[int, Ints, StructArray | None]]
    parts = [(_READ, np.array(read, np.int64), None), (_COUNT, counted, None)]
    parts += [(kind, start + each["event"], each) for kind, (start, each) in enumerate(reports)]
    acts, times = [], []
    for kind, sightings, labels in parts:
        own = np.zeros(len(sightings), _ACT)
        own["kind"], own["sighting"] = kind, sightings
        serials = seen["serial"][sightings]
        if labels is not None:
            own["label"], own["previous"] = labels["label"], labels["previous"]
            serials = np.maximum(serials, labels["events"])
        acts.append(own)
        times.append(3 * serials + {_READ: 0, _COUNT: 1}.get(kind, 2))
    ordered = np.concatenate(acts)[np.argsort(np.concatenate(times), kind="stable")]
    ordered = ordered[~np.isnan(seen["moment"][ordered["sighting"]])]
    _set_priors(ordered, np.zeros((2, key_table.CLASSES + 1)), default)
    ordered = ordered[~np.isnan(seen["value"][ordered["sighting"]])]
    by_value = np.lexsort([seen[name][ordered["sighting"]] for name in ("value", "tenant")])
    grouped: StructArray = ordered[by_value]
    return grouped


@kernel
def _set_priors(acts: StructArray, counts: Floats, default: int) -> None:
    """The last of a replay's `counts` is that of all the labels."""
    for act in acts:
        for turn in range(2 * (act.kind <= _SHOULD)):
            label, sign = (act.label, 1.0) if turn else (act.previous, -1.0)
            for slot in range(key_table.CLASSES + 1):
                if label >= 0 and (slot == label or slot == key_table.CLASSES):
                    counts[act.kind, slot] = max(counts[act.kind, slot] + sign, 0.0)
        for replay in range(2):
            for slot in range(key_table.CLASSES):
                share = counts[replay, slot] / (counts[replay, key_table.CLASSES] + 1)
                act.priors[replay, slot] = -1.0 if default >= 0 else share


class _Replay(NamedTuple):
    seen: StructArray
    wanted: StructArray  # of CANDIDATE
    class_bits: NDArray[np.uint32]
    horizons: Floats
    rows: StructArray  # the value's in each replay, and a blank one


@kernel
def _replay(acts: StructArray, replay: _Replay, features: StructArray, default: int) -> None:
    rows, value, tenant = replay.rows, math.nan, np.uint64(0)
    for act in acts:
        event = replay.seen[act.sighting]
        if event.value != value or event.tenant != tenant:
            rows[_WAS] = rows[_SHOULD] = rows[2]
            value, tenant = event.value, event.tenant
        if act.kind == _READ:
            for feature in features[event.first : event.last]:
                for wanted in replay.wanted:
                    if wanted.key == feature.key:
                        feature.value = _revised(feature.value, wanted, act, event.moment, replay)
        for turn in range(2 * (act.kind != _READ)):
            label, sign = (act.label, 1.0) if turn else (act.previous, -1.0)
            if act.kind == _COUNT:
                key_table.count_event(rows[turn], event.moment, replay.horizons)
            elif label >= 0 and label != default and rows[act.kind].total:
                key_table.count_report(rows[act.kind], event.moment, replay.horizons, label, sign)


@inline
def _revised(value: float, wanted: Struct, act: Struct, now: float, replay: _Replay) -> float:
    before, after = replay.rows[_WAS], replay.rows[_SHOULD]
    if wanted.statistic == catalogue.LATEST_LABEL:
        if before.latest_label == after.latest_label:
            return value
        bits = replay.class_bits[after.latest_label - 1] if after.latest_label else 0
        return catalogue.category(wanted.key, np.uint64(bits))
    span, slot = replay.horizons[wanted.horizon], int64(wanted.subject)
    was = key_table.read_counts(before, wanted, now, span, act.priors[_WAS, slot])
    should = key_table.read_counts(after, wanted, now, span, act.priors[_SHOULD, slot])
    had = math.sinh(value) * wanted.unit
    if was == should:
        return value
    if abs(had - was) <= _CLOSE * (had + wanted.unit):
        return math.asinh(should / wanted.unit)
    if wanted.statistic == catalogue.SINCE_REPORTED:
        return math.asinh((should if was <= had else min(had, should)) / wanted.unit)
    # A share that is smaller than the replay's is one of more events, and moves by so much less.
    scale = min(had / was, 1.0) if wanted.statistic == catalogue.SHARE and was else 1.0
    return math.asinh(max(had + scale * (should - was), 0.0) / wanted.unit)
