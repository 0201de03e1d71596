"""The owner of all that is derived. Between plans it reviews what to watch and what to admit.

Reviews come at fixed ticks, so batching never shows in a result.
"""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from streamclf import limits
from streamclf.config import Config
from streamclf.features import columns, events
from streamclf.features.columns import Columns
from streamclf.features.derived import catalogue, derivation, key_table
from streamclf.features.derived.catalogue import (
    HORIZONS,
    Derived,
    class_bits,
    field_bits,
    subject_bits,
)
from streamclf.features.derived.derivation import (
    CLOCK_SLOT,
    CODE_SLOTS,
    KEY_SLOTS,
    NUMBER_SLOTS,
    TIME_SLOTS,
)
from streamclf.features.derived.survey import Findings, survey
from streamclf.features.derived.trials import Trials
from streamclf.jit import Floats, StructArray, hash_table
from streamclf.jit.arrays import copied
from streamclf.persist.state import State
from streamclf.records.batch import field_key

_FIRST_REVIEW, _LONGEST_INTERVAL = 64, 8192  # in ticks; between them, an eighth of those so far
_SAMPLE_EVENTS = 1024
_SURVEY_INTERVAL = 1 << 16  # A survey comes when the ticks have doubled, or after so many.
_MOST_ADMITTED = 48
_GAIN = 25.0  # Chance gives a split this gain once in two million tries.
# A gain is about the count of a rare class's examples that are explained, and those come slowly.
_GAIN_IF_RARE, _RARE = 14.0, 0.02  # The second is the information of the mean example.
_OVER_QUANTITY = 3.0  # A key that may be a mere quantity needs so many times as much.
_OVER_CONTROL = 2.0  # A feature must also gain so many times what its numbers gain as they are.
# A key's usual numbers are tried from this correlation, which must be so many standard errors too,
_LEAST_CORRELATION, _CORRELATION_ERRORS = 0.15, 4.0
_CLOSE_CORRELATION = 0.4  # and from this one they need no control.
_OF_A_CLASS = catalogue.REPORTS, catalogue.SHARE, catalogue.SINCE_REPORTED
_LONG_HORIZON = 2
_NEARLY = 0.7  # The longest horizon is taken in place of another if it has this share of its gain.
_SPELL = 1 / 2  # A horizon is short if it is less than this part of the stream so far.
_DAY = 86_400
_UNIQUE_AFTER = 8192  # A key is given up if fewer than one in so many of its events had a past.
_MOST_UNIQUE = 64
# Every event gets the features on trial at first. Then their stride rises by one for each
_AMPLE_INFORMATION = 250.0  # so much evidence, or else doubles whenever they have taken
_TRIAL_MEMORY = 1 / 16  # this share of `labels.memory_mb`, since they wait with their events,
_TRIAL_FEATURES_AN_EVENT = 2  # until they are down to so many.


class Deriver:
    """Unless it works `unasked`, it derives only from the keys that `fields.keys` names."""

    def __init__(self, config: Config, table: Columns, unasked: bool) -> None:
        fields = config.fields
        self._columns, self._unasked = table, unasked
        self._named = None if fields.keys is None else [_bits(name) for name in fields.keys]
        self._time = _bits(fields.time) if fields.time else 0
        self._default, self._has_tenants = config.labels.default, fields.tenant is not None
        self._capacity = (fields.keys_mb << 20) // (key_table.KEY_ROW.itemsize + 16)
        self._ample_features = (
            _TRIAL_MEMORY * (config.labels.memory_mb << 20) / events.FEATURE.itemsize
        )
        self._trials = Trials()
        self._unique: list[int] = []
        """The fields that were watched as keys, and whose values never recurred."""
        self._numbers: list[int] = []
        """The fields that were learned as numbers before anything was derived, and stay so."""
        self.superseded: frozenset[int] = frozenset()
        """The keys whose labels come in spells, so that a value itself says nothing lasting."""
        self._next_survey = 0
        self._grounds: object = None
        """What the candidates were last listed from."""
        self.enabled = unasked or bool(fields.keys)
        self.arrays = derivation.create(self.enabled)
        """What kernels work on. A review may replace it."""
        self.status = status = self.arrays.status[0]
        status.next_review, status.surveying = _FIRST_REVIEW, _SAMPLE_EVENTS
        self._follow_settings()
        self._list_candidates(())

    def tidy_up(self, steps: StructArray, proba: Floats, classes: Sequence[str]) -> None:
        """Do what is left to be done once the model has run some steps."""
        status = self.status
        if status.noted:
            self._trials.weigh(self.arrays.notes[: status.noted], steps, proba, status.class_bits)
            status.noted = 0
        if status.ticks >= status.next_review:
            self._review(classes)
        if status.keys and status.rows + len(KEY_SLOTS) > len(self.arrays.rows):
            self._set_rows(self.arrays.rows[1 : status.rows], self._capacity * 3 // 4)

    def telling_keys(self) -> list[int]:
        """List the keys' slots: first those whose labels the model uses, then the most varied."""
        admitted, watched = self.arrays.candidates[: self.status.admitted], self.arrays.watched
        used = admitted["slot"][np.isin(admitted["statistic"], _OF_A_CLASS)].tolist()
        values = watched["events"] - watched["recurrences"]
        slots = [slot for slot, _ in self._fields(KEY_SLOTS)]
        return sorted(slots, key=lambda slot: (slot not in used, -values[slot]))

    def waive_trials(self, slots: list[int]) -> None:
        """Admit what most often matters of these keys, since too few examples come to try it."""
        on_trial, correlations = (
            self.arrays.candidates[self.status.admitted :],
            self._correlations(),
        )
        chosen = []
        for wanted in on_trial[np.isin(on_trial["slot"], slots)]:
            is_number = wanted.statistic >= catalogue.USUAL
            if (wanted.statistic == catalogue.SHARE and wanted.horizon >= _LONG_HORIZON) or (
                is_number and correlations[wanted.slot, wanted.subject] > _CLOSE_CORRELATION
            ):
                chosen.append(int(wanted.key))
        columns.add(self._columns, chosen[: max(_MOST_ADMITTED - self.status.admitted, 0)])

    # Reviews.

    def _review(self, classes: Sequence[str]) -> None:
        status = self.status
        self._admit(self._trials.gains())
        if status.ticks >= self._next_survey:
            self._survey()
            self._next_survey = status.ticks + min(status.ticks, _SURVEY_INTERVAL)
        interval = min(max(status.ticks // 8, _FIRST_REVIEW), _LONGEST_INTERVAL)
        status.next_review = status.ticks + interval
        self._supersede_keys()
        self._list_candidates(classes)
        on_trial = len(self.arrays.candidates) - status.admitted
        by_evidence = 1 + int(self._trials.information / _AMPLE_INFORMATION)
        by_memory = 2 ** min(int(status.issued // self._ample_features), 16)
        status.stride = min(max(by_evidence, by_memory), 1 + on_trial // _TRIAL_FEATURES_AN_EVENT)

    def _admit(self, gains: dict[int, float]) -> None:
        """Admit the best feature of each family. The rest must pass again, now that it is in."""
        least = self._least_gain
        strong = sorted((key for key in gains if gains[key] >= least), key=gains.__getitem__)
        best = {_family(key): key for key in strong if self._passes(key, gains)}
        if not best:
            return
        for family, key in best.items():
            # A short horizon must do clearly better than the longest, or it only adds noise.
            lasting = _lasting(key)
            if gains.get(lasting, 0.0) > _NEARLY * gains[key]:
                best[family] = lasting
        for feature in map(Derived.of, best.values()):
            is_lasting = feature.statistic == catalogue.SHARE and feature.horizon >= HORIZONS - 2
            if is_lasting and Derived(catalogue.PLAIN, feature.field).key in gains:
                self._watch_codes([feature.field])  # Each number has a rate of its own.
        chosen = sorted(best.values(), key=gains.__getitem__, reverse=True)
        chosen += [key for one in chosen for key in _companions(one) if key in gains]
        columns.add(self._columns, chosen[: max(_MOST_ADMITTED - self.status.admitted, 0)])
        self._trials.retry([key for key in gains if _family(key) in best])

    @property
    def _least_gain(self) -> float:
        return _GAIN_IF_RARE if self._trials.information < _RARE * self._trials.examples else _GAIN

    def _passes(self, key: int, gains: dict[int, float]) -> bool:
        """Say whether a feature's gain is its own, and enough beside those of its family."""
        statistic, field, *_ = Derived.of(key)
        watched = self.arrays.watched
        if statistic in (catalogue.HOUR, catalogue.WEEKDAY):
            # Until a day has passed, the hour is only a number that grows.
            times = watched[TIME_SLOTS.start : TIME_SLOTS.stop]
            return bool(
                ((times["field"] == field) & (abs(times["high"] - times["low"]) > _DAY)).any()
            )
        controls = [field]
        wanted = self.arrays.candidates[self.arrays.candidates["key"] == np.uint64(key)][0]
        if statistic >= catalogue.USUAL:
            # Against a usual value that differs much from key to key, a number is another thing.
            is_own = self._correlations()[wanted.slot, wanted.subject] > _CLOSE_CORRELATION
            number = int(watched[NUMBER_SLOTS[wanted.subject]].field)
            controls += [] if is_own and statistic != catalogue.USUAL else [number]
        control = max(gains.get(Derived(catalogue.PLAIN, each).key, 0.0) for each in controls)
        admitted = self.arrays.candidates["key"][: self.status.admitted].tolist()
        kin = sum(_family(other) == _family(key) for other in admitted)
        least = self._least_gain * (1 + kin)
        if self._least_gain == _GAIN and self._may_be_quantity(int(wanted.slot)):
            least *= _OVER_QUANTITY
        least += _OVER_CONTROL * control
        return statistic != catalogue.PLAIN and gains[key] >= least

    def _may_be_quantity(self, slot: int) -> bool:
        """Say whether a key is a field of numbers that is neither named nor known for codes."""
        key = self.arrays.watched[slot]
        is_code = key.field in self.arrays.watched["field"][CODE_SLOTS.start :]
        return bool(self._named is None and key.low < key.high and not is_code)

    def _supersede_keys(self) -> None:
        """Find the keys whose labels tell more over a short part of the stream than over all."""
        status, clock = self.status, self.arrays.watched[CLOCK_SLOT]
        elapsed = clock.high - clock.low if status.timed else status.now
        for feature in map(Derived.of, self.arrays.candidates["key"][: status.admitted].tolist()):
            if (
                feature.statistic in _OF_A_CLASS
                and status.horizons[feature.horizon] < _SPELL * elapsed
            ):
                self.superseded |= {feature.field}
                columns.add(self._columns, [_lasting(feature.key)])

    def _survey(self) -> None:
        status, watched = self.status, self.arrays.watched
        found = survey(self.arrays.sample[: status.sampled], self._has_tenants)
        status.sampled, status.surveying = 0, _SAMPLE_EVENTS
        if self._named is None:
            self._give_up_keys(found)
            self._watch(KEY_SLOTS, [field for field in found.keys if field not in self._unique])
        if self._unasked:
            self._watch(TIME_SLOTS[1:], [field for field in found.times if field != self._time])
            self._watch_codes(
                found.codes + [key for key in self._named or () if key in found.ranges]
            )
        self._watch(NUMBER_SLOTS, found.numbers)
        for slot, field in self._fields(range(NUMBER_SLOTS.stop)):
            if field in found.ranges:
                watched[slot].low, watched[slot].high = found.ranges[field]
                watched[slot].mean = watched[slot].mean or sum(found.ranges[field]) / 2

    def _give_up_keys(self, found: Findings) -> None:
        """Stop watching those that never recur, and those that have turned out to be quantities."""
        admitted = set(self.arrays.candidates["slot"][: self.status.admitted].tolist())
        for slot, field in self._fields(KEY_SLOTS):
            key = self.arrays.watched[slot]
            if (key.recurrences + 1) * _UNIQUE_AFTER <= key.events:
                self._unique = [*self._unique, field][-_MOST_UNIQUE:]
            is_quantity = field in found.ranges and field not in found.keys and slot not in admitted
            if is_quantity or field in self._unique:
                self.arrays.watched[slot] = 0

    def _watch(self, slots: range, fields: Iterable[int]) -> None:
        """Give each new field a vacant slot, as long as there are any."""
        taken = dict(self._fields(slots))
        new = dict.fromkeys(field for field in fields if field not in taken.values())
        for slot, field in zip((s for s in slots if s not in taken), new, strict=False):
            self.arrays.watched[slot].field = field

    def _watch_codes(self, fields: list[int]) -> None:
        if self._unasked:
            self._watch(CODE_SLOTS, [field for field in fields if field not in self._numbers])

    def _fields(self, slots: range) -> list[tuple[int, int]]:
        fields = self.arrays.watched["field"].tolist()
        return [(slot, fields[slot]) for slot in slots if fields[slot]]

    def _follow_settings(self) -> None:
        """Take up the keys and the time that the settings name. A history keeps its clock."""
        status, watched = self.status, self.arrays.watched
        status.enabled, watched[CLOCK_SLOT].field = self.enabled, self._time
        if status.rows == 1:
            status.timed = bool(self._time)
            horizons = catalogue.HORIZON_SECONDS if self._time else catalogue.HORIZON_EVENTS
            status.horizons[:] = horizons
        for slot, field in self._fields(KEY_SLOTS):
            if self._named is not None and field not in self._named:
                watched[slot] = 0
        self._watch(KEY_SLOTS, self._named or ())

    def _list_candidates(self, classes: Sequence[str]) -> None:
        """List what can be derived. A feature is admitted if any shard has given it a column."""
        status = self.status
        status.class_bits[: len(classes)] = list(map(class_bits, classes))
        default = -1 if self._default is None else class_bits(self._default)
        bits = status.class_bits[: len(classes)].tolist()
        status.default = bits.index(default) if default in bits else -1
        known = columns.keys(self._columns)
        watched = self.arrays.watched
        are_numbers = (watched["low"] < watched["high"])[: NUMBER_SLOTS.stop].tolist()
        grounds = bits, known, watched["field"].tolist(), are_numbers, self._related()
        if grounds == self._grounds:
            return
        self._grounds, listed = grounds, dict(self._derivable(bits, known))
        codes = [(slot, Derived(catalogue.CODE, field)) for slot, field in self._fields(CODE_SLOTS)]
        listed |= {code.key: _candidate(code, slot) for slot, code in codes}
        known = known | {code.key for _, code in codes}
        admitted, on_trial = sorted(listed.keys() & known), sorted(listed.keys() - known)
        numbers = self.arrays.watched[: NUMBER_SLOTS.stop]
        ranges = {subject_bits(int(n.field)): (n.low, n.high) for n in numbers if n.low < n.high}
        self._trials.hold(on_trial, ranges)
        status.admitted = len(admitted)
        self._use(np.array([listed[key] for key in admitted + on_trial], derivation.CANDIDATE))

    def _correlations(self) -> Floats:
        """Say, for each key and number, how well the key's recent values foretell the next."""
        keys = self.arrays.watched[: KEY_SLOTS.stop]
        found = keys["products"] / (
            np.sqrt(keys["squares"]) * np.sqrt(keys["recent_squares"]) + 1e-300
        )
        return np.where(found > _CORRELATION_ERRORS / np.sqrt(keys["pairs"] + 1), found, 0.0)

    def _related(self) -> list[list[bool]]:
        related: list[list[bool]] = (self._correlations() > _LEAST_CORRELATION).tolist()
        return related

    def _derivable(
        self, classes: list[int], known: set[int]
    ) -> Iterable[tuple[int, tuple[float, ...]]]:
        listed: list[tuple[Derived, int, int]] = []
        related, watched = self._related(), self.arrays.watched
        for slot, field in self._fields(TIME_SLOTS if self._unasked else range(0)):
            listed += [(Derived(s, field), slot, 0) for s in (catalogue.HOUR, catalogue.WEEKDAY)]
        for slot, key in self._fields(KEY_SLOTS):
            own = [Derived(catalogue.TOTAL, key), Derived(catalogue.GAP, key)]
            own += [Derived(catalogue.EVENTS, key, 0, horizon) for horizon in range(HORIZONS)]
            own += [Derived(catalogue.LATEST_LABEL, key)] * (len(classes) > 2)
            own += [Derived(catalogue.PLAIN, key)] * bool(watched[slot].low < watched[slot].high)
            listed += [(feature, slot, 0) for feature in own]
            for label, bits in enumerate(classes[: key_table.CLASSES]):
                if label != self.status.default:
                    measures = product((catalogue.REPORTS, catalogue.SHARE), range(HORIZONS))
                    for statistic, horizon in (catalogue.SINCE_REPORTED, 0), *measures:
                        listed.append((Derived(statistic, key, bits, horizon), slot, label))
            for at, field in self._fields(NUMBER_SLOTS):
                number = at - NUMBER_SLOTS.start
                is_tried = field != key and (related[slot][number] or self._named is not None)
                listed += [(Derived(catalogue.PLAIN, field), at, 0)] * is_tried
                for statistic in range(catalogue.USUAL, catalogue.TREND + 1):
                    feature = Derived(statistic, key, subject_bits(field))
                    listed += [(feature, slot, number)] * (is_tried or feature.key in known)
        return ((feature.key, _candidate(feature, *where)) for feature, *where in listed)

    def _use(self, candidates: StructArray) -> None:
        status = self.status
        status.keys, status.slots_by_hash[:] = len(self._fields(KEY_SLOTS)), 0
        for slot, field in self._fields(range(derivation.SLOTS)):
            status.slots_by_hash[field >> 20] |= np.uint64(1 << slot)
        self.arrays = self.arrays._replace(candidates=candidates)
        if status.keys and len(self.arrays.rows) == 1:
            self._set_rows(self.arrays.rows[1:], 0)

    def _set_rows(self, rows: StructArray, room: int) -> None:
        """Make a table of the `room` freshest of these rows. Its memory is taken as it fills."""
        kept = key_table.survivors(rows, self.status.ticks, room) if len(rows) > room else rows
        table, index = np.zeros(self._capacity, rows.dtype), hash_table.new_index(self._capacity)
        self.status.rows = 1 + len(kept)
        if len(kept):
            table[1 : self.status.rows] = kept
            key_table.index_rows(table[: self.status.rows], index)
        self.arrays = self.arrays._replace(rows=table, by_value=index)

    # Taking things back. `features` are those of an event as it was stored, derived ones included.

    def relabel(self, features: StructArray, tenant: int, label: int, previous: int) -> None:
        """Count an event as a `label` in place of a `previous`. Either class slot may be -1."""
        if self.status.keys:
            derivation.relabel(self.arrays, features, np.uint64(tenant), label, previous)

    def restate(self, head: StructArray, features: StructArray) -> None:
        """Give keys their latest labels again, which `relabel` can only blank."""
        derivation.restate(self.arrays, head, features)

    def erase_event(self, features: StructArray, tenant: int, label: int) -> None:
        """Take an event, and its label unless that is -1, out of its keys' history."""
        self.relabel(features, tenant, -1, label)
        if self.status.keys:
            derivation.uncount_event(self.arrays, features, np.uint64(tenant))

    def erase_tenant(self, tenant: int) -> None:
        """Forget the past of all of a tenant's keys."""
        rows = self.arrays.rows[1 : self.status.rows]
        if (theirs := rows["tenant"] == np.uint64(tenant)).any():
            self._set_rows(rows[~theirs], self._capacity)

    def erase_values(self, features: StructArray, tenant: int | None = None) -> None:
        """Forget the whole past of these values of keys, and of any that has no event left.

        The values are those of one `tenant`, or else of all.
        """
        rows = self.arrays.rows[1 : self.status.rows]
        tenants = np.unique(rows["tenant"]) if tenant is None else np.array([tenant], np.uint64)
        for at in range(len(features) if self.status.keys else 0):
            derivation.clear_rows(self.arrays, features[at : at + 1], tenants)
        if not rows["total"].all():
            self._set_rows(rows[rows["total"] > 0], self._capacity)
        self.status.sampled = 0

    def forget_classes(self, slots: list[int]) -> None:
        rows = self.arrays.rows[: self.status.rows]
        counted = [slot for slot in slots if slot < key_table.CLASSES]
        rows["reports"][:, counted] = rows["reported"][:, counted] = 0
        rows["latest_label"][np.isin(rows["latest_label"] - 1, slots)] = 0
        self.status.reports[counted] = self.status.class_bits[slots] = 0
        self.status.next_review = self.status.ticks

    # Saved state.

    @property
    def nbytes(self) -> int:
        return int(self.status.rows) * key_table.KEY_ROW.itemsize + self._trials.nbytes

    def keep_meanings(self) -> None:
        """Join a model that has learned without a deriver."""
        keys = sorted(columns.keys(self._columns))
        self._numbers = [field_bits(k) for k in keys if k & int(events.TYPE_BITS) == events.NUMBER]

    def state(self) -> State:
        arrays, status = self.arrays, self.status
        return State(
            facts={
                "unique": self._unique,
                "numbers": self._numbers,
                "superseded": sorted(self.superseded),
                "next_survey": int(self._next_survey),
            },
            arrays={
                "status": arrays.status,
                "watched": arrays.watched,
                "candidates": arrays.candidates,
                "rows": arrays.rows[1 : status.rows],
                "sample": arrays.sample[: status.sampled],
            },
            parts={"trials": self._trials.state()},
        )

    def restore(self, saved: State, classes: Sequence[str]) -> None:
        saved.require("history by key", 1)
        arrays, status = self.arrays, self.status
        saved.load_into("status", arrays.status)
        saved.load_into("watched", arrays.watched)
        self._unique, self._next_survey = list(saved.facts["unique"]), saved.facts["next_survey"]
        self._numbers = list(saved.facts["numbers"])
        self.superseded = frozenset(saved.facts["superseded"])
        self._trials.restore(saved.parts["trials"])
        sample = saved.array("sample", events.FEATURE)[: len(arrays.sample)]
        arrays.sample[: len(sample)], status.sampled, status.noted = sample, len(sample), 0
        candidates = copied(saved.array("candidates", derivation.CANDIDATE))
        rows = saved.array("rows", key_table.KEY_ROW)
        _check(status, candidates, rows)
        status.rows, watched = 1, arrays.watched["field"].tolist()
        if len(rows):
            self._set_rows(rows, self._capacity - len(KEY_SLOTS) - 1)
        self._follow_settings()
        self._use(candidates)
        self._grounds = None
        if arrays.watched["field"].tolist() != watched:
            self._list_candidates(classes)


def _bits(name: str) -> int:
    return field_bits(int(field_key(name)))


def _candidate(feature: Derived, slot: int, subject: int = 0) -> tuple[float, ...]:
    unit = catalogue.UNITS.get(feature.statistic, 0.0)
    return feature.key, unit, slot, feature.statistic, feature.horizon, subject


def _family(key: int) -> tuple[int, ...]:
    """Features of one family say much the same: of a key's pace, its labels, or one number."""
    statistic, field, subject, _ = Derived.of(key)
    if statistic >= catalogue.USUAL:
        return catalogue.USUAL, subject
    if statistic >= catalogue.EVENTS:
        return field, catalogue.REPORTS if statistic >= catalogue.REPORTS else catalogue.EVENTS
    return field, statistic


def _lasting(key: int) -> int:
    """Give the share at the longest horizon for a feature of one class, and any other as it is."""
    feature = Derived.of(key)
    lasting = feature._replace(statistic=catalogue.SHARE, horizon=HORIZONS - 1)
    return lasting.key if feature.statistic in _OF_A_CLASS else key


def _companions(key: int) -> list[int]:
    """List what comes in with a feature. A key's numbers say much more together than alone."""
    feature = Derived.of(key)
    statistics = range(catalogue.USUAL, catalogue.TREND + 1)
    return [
        feature._replace(statistic=s).key for s in statistics if feature.statistic in statistics
    ]


def _check(status: np.void, candidates: StructArray, rows: StructArray) -> None:
    """Raise ValueError unless all that a kernel will use as an index is in range."""
    is_number = candidates["statistic"] >= catalogue.USUAL
    subjects = np.where(is_number, key_table.NUMBERS, key_table.CLASSES)
    events.check_slots(rows["latest_label"] - 1, limits.CLASSES)
    if not (
        0 <= status["admitted"] <= len(candidates)
        and status["stride"] > 0
        and (candidates["slot"] < derivation.SLOTS).all()
        and (candidates["horizon"] < HORIZONS).all()
        and (candidates["subject"] < subjects).all()
    ):
        raise ValueError("a derived feature is out of range")
