"""The review queue: a bounded pool of unlabelled events, with their content.

An event is admitted by how uncertain its prediction was, and ranked by what the model knows when
someone asks. The join's store says whether it still waits. Only journal entries change the pool,
so every replica has the same one.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.engine import Engine
from streamclf.features.encoder import Encoded
from streamclf.features.events import Events, id_of
from streamclf.features.tenants import NO_TENANT
from streamclf.jit import Floats, Ints
from streamclf.join import states
from streamclf.join.recall import find_events, gathered, latest_learned
from streamclf.models.base import PREDICT
from streamclf.persist.state import State
from streamclf.records.batch import Cells
from streamclf.results.outcome import Answered, Outcome
from streamclf.runtime.review import near_copies, ranking
from streamclf.runtime.review.cold_start import exploring_order
from streamclf.runtime.review.content import content_of, value_in
from streamclf.runtime.review.coverage import covering_order
from streamclf.runtime.review.likeness import likeness, oddness
from streamclf.runtime.review.traits import Traits, traits_of

SHARE = 500
"""A tenant that has no room is left so many candidates. Twice as many may gather."""
_MOST_CANDIDATES, _MOST_BYTES = 10_000, 16 << 20
"""The same for all the tenants together, which keep their best in turn."""
_UNDOABLE = 32  # So many labelled ones outlast one sweep, in case their labels are taken back.
_HEAD = 20  # So many are chosen together. More labels seldom come before the next question.
_CONSIDERED = 128  # They are chosen from so many candidates, and beside so many labelled events.
_UNLABELLED = states.WAITING | states.CENSORED

# Admissions are rationed by a token bucket, which bounds their cost on any stream.
_MOST_CREDIT, _CREDIT_A_SECOND, _CREDIT_AN_EVENT = 7000, 25, 1 / 2000
_CREDIT_A_LABEL, _PERSONS_LABELS = 3, 50  # Up to so many labels that come by themselves earn more.
_COST_OF_A_LOOK = 1 / 200  # That of judging an event, if an admission costs one.
_RESERVE, _FEW = 4000, 50  # The last of the credit is for the tenants that have few candidates.

_SWEEP_MS, _SWEEP_EVENTS = 60_000, 500_000
"""A sweep is due after either."""


Payloads = Callable[[int], bytes | None]
"""It gives a row's plain JSON, if the row came as such."""


class Candidate(msgspec.Struct, array_like=True, gc=False):
    key: int
    serial: int
    """With the key, it names the event's entry in the store, whoever takes its id later."""
    fingerprint: int
    id: str
    tenant: str
    content: bytes
    labels: int
    """How many labels the model had learned when the event came."""
    was_labelled: bool = False


class Ranked(NamedTuple):
    """A candidate that still waits, as the model sees it now."""

    candidate: Candidate
    entry: int
    uncertainty: float
    worth: float
    traits: Traits


class _Pool(msgspec.Struct):
    """All that is saved. Tenants go by their codes."""

    candidates: dict[int, dict[int, Candidate]] = {}
    """Each tenant's, by fingerprint, so that exact copies take no room."""
    bars: dict[int, float] = {}
    """The uncertainty to be beaten, for each tenant that had no room at the last sweep."""
    credit: float = _MOST_CREDIT
    credited_ms: int = 0
    spare: int = _MOST_CANDIDATES
    spare_bytes: int = _MOST_BYTES
    """So much may be admitted before the next sweep."""
    swept_ms: int = 0
    swept_events: int = 0
    swept_labels: int = 0


class ReviewQueue:
    def __init__(self) -> None:
        self._pool = _Pool()

    def __iter__(self) -> Iterator[Candidate]:
        return chain.from_iterable(held.values() for held in self._pool.candidates.values())

    def of_tenant(self, tenant: int) -> list[Candidate]:
        return list(self._pool.candidates.get(tenant, {}).values())

    # Following the journal.

    def offer(self, engine: Engine, outcome: Outcome, payload: Payloads) -> None:
        """Admit the best of the engine's latest outcome."""
        pool, answered = self._pool, outcome.answered
        if not answered or not outcome.records_read:
            return
        actions, field = answered.steps["action"], engine.config.fields.tenant
        steps, earned = np.flatnonzero(actions == PREDICT), _CREDIT_AN_EVENT * len(actions)
        if not len(steps) and not (actions & PREDICT).any():
            earned += _CREDIT_A_LABEL * min(len(actions), _PERSONS_LABELS)
        pool.credit = min(pool.credit + earned, _MOST_CREDIT)
        if not len(steps) or not (self._may_add(NO_TENANT) or (field and pool.credit >= 1)):
            return
        tenants = answered.steps["tenant"][steps]
        bars = self._bars(tenants) if field else np.full(len(steps), self._bar(NO_TENANT))
        steps, bars = steps[bars < 1], bars[bars < 1]
        uncertainties = ranking.uncertainty(answered, steps)
        if (beat_bar := uncertainties > bars).any():
            steps = _in_turn(answered, steps[beat_bar], uncertainties[beat_bar])
            self._admit(engine, answered, outcome.records_read, steps, payload)
        pool.credit -= _COST_OF_A_LOOK * len(bars)

    def _admit(
        self, engine: Engine, answered: Answered, records: Cells, steps: Ints, payload: Payloads
    ) -> None:
        pool, field, labels = self._pool, engine.config.fields.tenant, _labels(engine)
        if not field:  # One batch leaves most of the credit to the best of later ones.
            lacking = max(_FEW - len(pool.candidates.get(NO_TENANT, ())), 1)
            steps = steps[: max(int(pool.credit - _RESERVE) // 4, lacking)]
        predicted = np.cumsum(answered.steps["action"] & PREDICT, dtype=np.int64)
        serials = (engine.join.events - predicted[-1] + predicted[steps]).tolist()
        rows = answered.routes["row"][steps]
        heads = answered.events.head[rows][["key", "fingerprint", "tenant"]].tolist()
        for row, serial, (key, fingerprint, tenant) in zip(
            rows.tolist(), serials, heads, strict=True
        ):
            if not self._may_add(tenant) or fingerprint in pool.candidates.get(tenant, ()):
                continue
            names = id_of(answered.events, row), value_in(records, row, field) if field else ""
            content = content_of(payload(row), records, row)
            held = pool.candidates.setdefault(tenant, {})
            held[fingerprint] = Candidate(key, serial, fingerprint, *names, content, labels)
            pool.credit, pool.spare = pool.credit - 1, pool.spare - 1
            pool.spare_bytes -= len(content)
            if len(held) > 2 * SHARE or min(pool.spare, pool.spare_bytes) < 0:
                self.sweep(engine)

    def end_entry(self, engine: Engine, now_ms: int) -> None:
        """Let the time of a journal entry pass, and sweep if that is due."""
        pool = self._pool
        if now_ms > pool.credited_ms:
            earned = _CREDIT_A_SECOND * (now_ms - pool.credited_ms) / 1000
            pool.credit, pool.credited_ms = min(pool.credit + earned, _MOST_CREDIT), now_ms
        if pool.candidates and (
            pool.credited_ms - pool.swept_ms > _SWEEP_MS
            or engine.join.events - pool.swept_events > _SWEEP_EVENTS
        ):
            self.sweep(engine)
        elif pool.bars and _labels(engine) > pool.swept_labels * 5 // 4:
            pool.bars = {}  # They were set by a model that knew much less.
        elif pool.bars and _labels(engine) > pool.swept_labels:  # Or by one that had no answers.
            pool.bars = {tenant: bar for tenant, bar in pool.bars.items() if bar < 1}

    def drop_forgotten(self, engine: Engine) -> None:
        """Drop the candidates that the store no longer has, as must follow an erasure."""
        for tenant, held in _located(engine, self._pool.candidates).items():
            self._keep(tenant, [candidate for candidate, _ in held])

    def sweep(self, engine: Engine) -> None:
        """Drop what is labelled or forgotten and, where there is no room, the least worthwhile."""
        pool, located = self._pool, _located(engine, self._pool.candidates)
        waiting, labelled = _split(engine, located)
        sizes = [len(each.content) for held in waiting.values() for each, _ in held]
        kept = {tenant: [each for each, _ in held] for tenant, held in waiting.items()}
        crowded = len(sizes) > _MOST_CANDIDATES or sum(sizes) > _MOST_BYTES
        pool.bars = {}
        over = {
            tenant: held
            for tenant, held in waiting.items()
            if crowded or len(held) > SHARE * 3 // 2
        }
        if over:
            engine.corrector.preview(exact=True)
        ranked = _ranked(engine, over, SHARE + 1)
        for tenant, best in _fair_shares(ranked).items():
            kept[tenant] = [each.candidate for each in best]
            if best and len(best) < len(ranked[tenant]):
                pool.bars[tenant] = min(each.uncertainty for each in best)
        for each, _ in chain.from_iterable(waiting.values()):
            each.was_labelled = False
        for tenant, each in [pair for pair in labelled if not pair[1].was_labelled][-_UNDOABLE:]:
            each.was_labelled = True
            kept[tenant].append(each)
        for tenant, held in kept.items():
            self._keep(tenant, held)
        pool.spare, pool.spare_bytes = _MOST_CANDIDATES, _MOST_BYTES
        pool.swept_ms, pool.swept_events = pool.credited_ms, engine.join.events
        pool.swept_labels = _labels(engine)

    def _keep(self, tenant: int, held: list[Candidate]) -> None:
        self._pool.candidates[tenant] = {each.fingerprint: each for each in held}
        if not held:
            del self._pool.candidates[tenant]
            self._pool.bars.pop(tenant, None)

    def _may_add(self, tenant: int) -> bool:
        has_few = len(self._pool.candidates.get(tenant, ())) < _FEW
        return self._pool.credit >= 1 + (0 if has_few else _RESERVE)

    def _bar(self, tenant: int) -> float:
        """Give the uncertainty that a tenant's event must beat. None is above one."""
        return self._pool.bars.get(tenant, -1.0) if self._may_add(tenant) else 1.0

    def _bars(self, tenants: NDArray[np.uint64]) -> Floats:
        codes, which = np.unique(tenants, return_inverse=True)
        return np.array(list(map(self._bar, codes.tolist()))).take(which)

    # Answering, which changes nothing.

    def best(self, engine: Engine, tenant: int | None, limit: int) -> list[Ranked]:
        """Give the candidates of one tenant, or of all, that are most worth a label now."""
        held = self._pool.candidates
        held = held if tenant is None else {tenant: held.get(tenant, {})}
        waiting, _ = _split(engine, _located(engine, held))
        considered = _CONSIDERED if len(engine.classes) > 1 else SHARE
        by_tenant = _ranked(engine, waiting, max(limit, considered))
        ranked = sorted(chain.from_iterable(by_tenant.values()), key=lambda each: -each.worth)
        head = _head(engine, ranked[:considered], tenant, min(limit, _HEAD)) if ranked else []
        order = list(dict.fromkeys([*head, *range(len(ranked))]))[:limit]
        # Shards are merged by worth, which must therefore fall with the place.
        return [
            ranked[at]._replace(worth=ranked[place].worth / (1 + place))
            for place, at in enumerate(order)
        ]

    # Saving.

    def state(self) -> State:
        return State(arrays={"pool": np.frombuffer(msgspec.msgpack.encode(self._pool), np.uint8)})

    @classmethod
    def restore(cls, saved: State | None) -> Self:
        queue = cls()
        if saved:
            saved.require("review queue", 1)
            queue._pool = msgspec.msgpack.decode(saved.array("pool", np.uint8).data, type=_Pool)
        return queue


_Located = dict[int, list[tuple[Candidate, int]]]
"""Each tenant's candidates, with their entries in the store."""


def _labels(engine: Engine) -> int:
    return int(engine.evaluator.learned.sum())


def _in_turn(answered: Answered, steps: Ints, uncertainties: Floats) -> Ints:
    """Order steps as each tenant's most uncertain in turn, without held labels or exact copies."""
    steps = steps[np.argsort(-uncertainties, kind="stable")]
    head, rows = answered.events.head, answered.routes["row"][steps]
    bare = head["label"][rows] < 0
    steps, rows = steps[bare], rows[bare]
    firsts = np.sort(np.unique(head["fingerprint"][rows] ^ head["tenant"][rows], True)[1])
    steps, tenants = steps[firsts], head["tenant"][rows[firsts]]
    order = np.argsort(tenants, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(tenants[order], tenants[order])
    chosen = order[np.lexsort((order, turns))[: np.count_nonzero(turns < SHARE)]]
    return np.asarray(steps[chosen])


def _located(engine: Engine, candidates: dict[int, dict[int, Candidate]]) -> _Located:
    store = engine.join.store
    keys = [each.key for held in candidates.values() for each in held.values()]
    entries = find_events(store, keys)
    names = store.entries["key"][entries].tolist(), store.entries["serial"][entries].tolist()
    known = dict(zip(zip(*names, strict=True), entries.tolist(), strict=True))
    return {
        tenant: [(c, at) for c in held.values() if (at := known.get((c.key, c.serial), -1)) >= 0]
        for tenant, held in candidates.items()
    }


def _split(engine: Engine, located: _Located) -> tuple[_Located, list[tuple[int, Candidate]]]:
    """Give the candidates that wait for a label, and with their tenants those that have one."""
    state, labelled = engine.join.store.entries["state"], []
    waiting: _Located = {tenant: [] for tenant in located}
    for tenant, held in located.items():
        for candidate, entry in held:
            if state[entry] & _UNLABELLED:
                waiting[tenant].append((candidate, entry))
            else:
                labelled.append((tenant, candidate))
    return waiting, labelled


def _ranked(engine: Engine, waiting: _Located, limit: int) -> dict[int, list[Ranked]]:
    """Give up to `limit` of each tenant's candidates, best first, without near copies."""
    pairs = list(chain.from_iterable(waiting.values()))
    ranked: dict[int, list[Ranked]] = {tenant: [] for tenant in waiting}
    if not pairs:
        return ranked
    candidates, entries = zip(*pairs, strict=True)
    held = gathered(engine.join.store, np.array(entries))
    uncertainties = _uncertainties(engine, held)
    worth = uncertainties * _freshness(engine, candidates)
    columns = candidates, entries, uncertainties.tolist(), worth.tolist()
    everyone = list(map(Ranked, *columns, traits_of(held)))
    tenants = held.head["tenant"].tolist()
    for at in np.lexsort((held.head["key"], -worth)).tolist():
        ranked[tenants[at]].append(everyone[at])
    return {
        tenant: [best[at] for at in near_copies.distinct([each.traits for each in best], limit)]
        for tenant, best in ranked.items()
    }


def _head(engine: Engine, best: list[Ranked], tenant: int | None, most: int) -> list[int]:
    """Choose those of the best that together add most to the tenant's latest labelled events."""
    store, count = engine.join.store, min(most, len(best))
    labelled = latest_learned(store, tenant, _CONSIDERED)
    traits = [each.traits for each in best]
    serials = store.entries["serial"][[*(each.entry for each in best), *labelled]]
    alike = likeness(traits + traits_of(gathered(store, labelled)), serials)
    if len(engine.classes) < 2:
        return exploring_order(alike, oddness(traits), serials, count)
    uncertainties = np.array([each.uncertainty for each in best])
    freshness = _freshness(engine, [each.candidate for each in best])
    return covering_order(alike, uncertainties, freshness, count)


def _freshness(engine: Engine, candidates: Sequence[Candidate]) -> Floats:
    return ranking.freshness(_labels(engine) - np.array([each.labels for each in candidates]))


def _uncertainties(engine: Engine, held: Events) -> Floats:
    plans = filter(None, (each.answered for each in engine.predict_again(Encoded(held, [], {}))))
    return np.concatenate([ranking.uncertainty(a, np.arange(len(a.steps))) for a in plans])


def _fair_shares(ranked: dict[int, list[Ranked]]) -> dict[int, list[Ranked]]:
    """Take each tenant's best in turn, while there is room."""
    shares: dict[int, list[Ranked]] = {tenant: [] for tenant in ranked}
    turns = [
        (turn, t, each) for t, best in ranked.items() for turn, each in enumerate(best[:SHARE])
    ]
    room, room_bytes = _MOST_CANDIDATES, _MOST_BYTES
    for _, tenant, each in sorted(turns, key=lambda item: (item[0], -item[2].worth)):
        room, room_bytes = room - 1, room_bytes - len(each.candidate.content)
        if min(room, room_bytes) < 0:
            break
        shares[tenant].append(each)
    return shares
