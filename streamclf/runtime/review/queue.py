"""The review queue: a bounded pool of unlabelled events, with their content.

An event is admitted by how uncertain its prediction was, and ranked by what the model knows when
someone asks. The join's store says whether it still waits. Only journal entries change the pool,
so every replica has the same one.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple, Self

import msgspec
import numpy as np

from streamclf.engine import Engine
from streamclf.features.encoder import Encoded
from streamclf.features.events import Events, id_of
from streamclf.join import states
from streamclf.join.recall import find_events, gathered
from streamclf.models.base import PREDICT
from streamclf.persist.state import State
from streamclf.results import Outcome
from streamclf.runtime.review import near_copies, ranking
from streamclf.runtime.review.content import content_of, value_in
from streamclf.runtime.review.near_copies import Traits

SHARE = 500
"""A sweep leaves one tenant so many candidates. Twice as many may gather before the next."""
_MOST_CANDIDATES, _MOST_BYTES = 10_000, 16 << 20
"""It leaves all the tenants so much together, taking from each in turn."""
_UNDOABLE = 32  # So many labelled ones outlast one sweep, in case their labels are taken back.
_UNLABELLED = states.WAITING | states.CENSORED

# Admissions are rationed by a token bucket, which bounds their cost on any stream.
_MOST_CREDIT, _CREDIT_A_SECOND, _CREDIT_AN_EVENT = 8000, 25, 1 / 2000
_RESERVE = 2000  # The last of the credit is for the tenants that have room.

_SWEEP_MS, _SWEEP_EVENTS = 60_000, 500_000
"""A sweep is due after either, and whenever the labels have grown by a quarter."""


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
    spare: int = SHARE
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

    def offer(
        self, engine: Engine, outcome: Outcome, payload: Callable[[int], bytes | None]
    ) -> None:
        """Admit the best of the engine's latest outcome. `payload` gives a row's plain JSON."""
        pool, answered = self._pool, outcome.answered
        if not answered or not outcome.records_read:
            return
        pool.credit = min(pool.credit + _CREDIT_AN_EVENT * len(answered.steps), _MOST_CREDIT)
        if pool.credit < 1 or not (answered.steps["action"] == PREDICT).any():
            return
        actions, head = answered.steps["action"][answered.routes["row"] >= 0], answered.events.head
        uncertainties, rows = ranking.uncertainty(outcome), outcome.rows
        tenants = head["tenant"][rows] if engine.config.fields.tenant else None
        beats_bar = uncertainties > self._bars(tenants)
        found = np.flatnonzero(beats_bar & (actions == PREDICT))
        if not len(found := found[head["label"][rows[found]] < 0]):
            return
        serials = engine.join.events - np.cumsum(actions[::-1] & PREDICT)[::-1].astype(int) + 1
        labels, field = _labels(engine), engine.config.fields.tenant
        for at in self._affordable(found, uncertainties, tenants):
            row = int(rows[at])
            key, fingerprint, tenant = (int(head[row][n]) for n in ("key", "fingerprint", "tenant"))
            held = pool.candidates.setdefault(tenant, {})
            if fingerprint in held:
                continue
            name = value_in(outcome.records_read, row, field) if field else ""
            content = content_of(payload(row), outcome.records_read, row)
            names = id_of(answered.events, row), name
            held[fingerprint] = Candidate(
                key, int(serials[at]), fingerprint, *names, content, labels
            )
            pool.credit, pool.spare = pool.credit - 1, pool.spare - 1
            pool.spare_bytes -= len(content)
            if min(pool.spare, pool.spare_bytes) < 0:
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
            or _labels(engine) > pool.swept_labels * 5 // 4 + 5
        ):
            self.sweep(engine)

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
        over = {tenant: held for tenant, held in waiting.items() if crowded or len(held) > SHARE}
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
        pool.spare, pool.spare_bytes = max(SHARE, sum(map(len, kept.values()))), _MOST_BYTES
        pool.swept_ms, pool.swept_events = pool.credited_ms, engine.join.events
        pool.swept_labels = _labels(engine)

    def _keep(self, tenant: int, held: list[Candidate]) -> None:
        self._pool.candidates[tenant] = {each.fingerprint: each for each in held}
        if not held:
            del self._pool.candidates[tenant]
            self._pool.bars.pop(tenant, None)

    def _bars(self, tenants: np.ndarray | None) -> np.ndarray | float:
        """Give the uncertainty that each event must beat. None is above one."""
        pool = self._pool
        bars = pool.bars if pool.credit > _RESERVE else dict.fromkeys(pool.bars, 1.0)
        if tenants is None or not bars:
            return bars.get(0, -1.0)
        codes, which = np.unique(tenants, return_inverse=True)
        return np.array([bars.get(code, -1.0) for code in codes.tolist()])[which]

    def _affordable(
        self, found: np.ndarray, uncertainties: np.ndarray, tenants: np.ndarray | None
    ) -> list[int]:
        """Choose as many as there is credit for: the most uncertain of each tenant in turn."""
        found = found[np.argsort(-uncertainties[found], kind="stable")]
        if tenants is not None:
            order = np.argsort(tenants[found], kind="stable")
            grouped = tenants[found[order]]
            turns = np.arange(len(order)) - np.searchsorted(grouped, grouped)
            found = found[order[turns < SHARE][np.argsort(turns[turns < SHARE], kind="stable")]]
        most = SHARE if tenants is None else _MOST_CANDIDATES
        chosen: list[int] = found[: min(int(self._pool.credit), most)].tolist()
        return chosen

    # Answering, which changes nothing.

    def best(self, engine: Engine, tenant: int | None, limit: int) -> list[Ranked]:
        """Give the candidates of one tenant, or of all, that are most worth a label now."""
        held = self._pool.candidates
        held = held if tenant is None else {tenant: held.get(tenant, {})}
        waiting, _ = _split(engine, _located(engine, held))
        ranked = chain.from_iterable(_ranked(engine, waiting, limit).values())
        return sorted(ranked, key=lambda each: -each.worth)[:limit]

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


def _located(engine: Engine, candidates: dict[int, dict[int, Candidate]]) -> _Located:
    store = engine.join.store
    keys = [each.key for held in candidates.values() for each in held.values()]
    entries = find_events(store, keys)
    names = store.events.head["key"][entries].tolist(), store.entries["serial"][entries].tolist()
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
    worth = ranking.worth(uncertainties, _labels(engine) - np.array([c.labels for c in candidates]))
    columns = candidates, entries, uncertainties.tolist(), worth.tolist()
    everyone = list(map(Ranked, *columns, near_copies.traits_of(held)))
    tenants = held.head["tenant"].tolist()
    for at in np.lexsort((held.head["key"], -worth)).tolist():
        ranked[tenants[at]].append(everyone[at])
    return {
        tenant: [best[at] for at in near_copies.distinct([each.traits for each in best], limit)]
        for tenant, best in ranked.items()
    }


def _uncertainties(engine: Engine, held: Events) -> np.ndarray:
    outcomes = engine.predict_again(Encoded(held, [], {}))
    return np.concatenate(list(map(ranking.uncertainty, outcomes)))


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
