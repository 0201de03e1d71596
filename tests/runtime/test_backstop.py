"""Records that kill the worker, and crashes that have nothing to do with any record."""

import asyncio
import json
import random
import shutil
from collections import deque
from contextlib import suppress

import pytest

from streamclf.persist.journal import JournalEntry
from streamclf.runtime import backstop as module
from streamclf.runtime.backstop import Backstop
from streamclf.runtime.local import recover
from streamclf.runtime.replica import KILLER, Replica
from tests.runtime import killers
from tests.runtime.killers import Death
from tests.support import configured
from tests.web.helpers import events, running


@pytest.fixture(autouse=True)
def fragile(monkeypatch):
    killers.install(monkeypatch)


class Machine:
    """It replays a journal again and again, and keeps only the notes from one life to the next."""

    def __init__(self, *batches):
        self.batches, self.notes, self.dead_letters, self.deaths = batches, "", [], 0

    def save(self, notes, dead_letter):
        self.notes = notes
        if dead_letter:
            self.dead_letters.append(json.loads(dead_letter[0].payload(dead_letter[1])))

    def live(self):
        backstop, replica = Backstop(self.notes, self.save), Replica.start(configured(model="nb"))
        for sequence, records in enumerate(self.batches):
            entry = JournalEntry.of(sequence, [json.dumps(r).encode() for r in records])
            deque(backstop.outcomes(replica, entry), maxlen=0)
        return replica.engine.metrics()

    def recover(self):
        while self.deaths < 50:
            with suppress(Death):
                return self.live()
            self.deaths += 1
        raise AssertionError("it never recovers")


@pytest.mark.parametrize(("before", "after", "deaths"), [(0, 0, 3), (30, 9, 4), (2500, 9, 5)])
def test_a_killer_costs_a_few_deaths_and_only_itself(before, after, deaths):
    def journal(bad):
        return events(20), [*events(before, 20), bad, *events(after, 9000)], events(5, 10_000)

    machine = Machine(*journal({"die": 1}))
    assert machine.recover() == Machine(*journal("merely bad")).live()
    assert (machine.deaths, machine.dead_letters) == (deaths, [{"die": 1}])


def test_several_killers_are_all_found():
    machine = Machine([{"die": 1}, *events(3), {"die": 2}], events(3, 3), [{"die": 3}, {"x": 1}])
    assert machine.recover()["events"] == 7
    assert machine.dead_letters == [{"die": 1}, {"die": 2}, {"die": 3}]


def test_batches_that_kill_only_when_whole_lose_nothing(monkeypatch):
    decode = killers.from_json

    def small_only(payloads):
        is_unlucky = machine.deaths == 1 and b'"e15"' in payloads[0]  # An ordinary crash.
        if len(payloads) > 10 or is_unlucky:
            raise Death
        return decode(payloads)

    monkeypatch.setattr(killers, "from_json", small_only)
    machine = Machine(events(30), events(20, 30))
    assert (machine.recover()["events"], machine.dead_letters) == (50, [])


@pytest.mark.parametrize("lifetimes", [lambda _: 0.0205, lambda rng: rng.uniform(0, 0.03)])
def test_ordinary_crashes_convict_nobody(monkeypatch, lifetimes):
    """Each record takes a millisecond, and no life is long enough to finish."""
    rng, left, decode = random.Random(1), 0.0, killers.from_json

    def spend(seconds):
        nonlocal left
        if (left := left - seconds) < 0:
            raise Death

    monkeypatch.setattr(module, "_IDLE_SECONDS", (0.5, 2))
    monkeypatch.setattr(module.time, "sleep", spend)
    monkeypatch.setattr(killers, "from_json", lambda p: spend(len(p) / 1000) or decode(p))
    machine = Machine(events(40))
    for _ in range(60):
        left = lifetimes(rng)
        with pytest.raises(Death):
            machine.live()
    left = 100
    assert (machine.live()["events"], machine.dead_letters) == (40, [])


async def test_a_record_that_raises_is_refused_and_its_neighbours_are_answered(
    standalone, tmp_path
):
    async with running(standalone()) as client:
        await client.post("/events", json=events(20))
        bodies = [*events(2, 20), {"raise": 1}, *events(1, 22)], events(1, 23)[0]
        mixed, plain = await asyncio.gather(*(client.post("/events", json=b) for b in bodies))
        assert [answer.get("id") for answer in mixed.json()] == ["e20", "e21", None, "e22"]
        assert (mixed.json()[2]["reason"], plain.json()["id"]) == (KILLER, "e23")
        assert (await client.post("/events", json={"raise": 1})).status_code == 422
        stats = (await client.get("/stats")).json()
        shutil.copytree(tmp_path / "state", tmp_path / "copy")
    assert (stats["events"], stats["rejected"]) == (24, 2)
    async with running(standalone({"state.dir": tmp_path / "copy"})) as client:
        assert (await client.get("/stats")).json() == stats
    dead = json.loads((tmp_path / "copy" / "rejected.jsonl").read_text())
    assert dead == {"reason": KILLER, "value": '{"raise":1}'}


async def test_an_export_passes_over_a_killer_in_the_journal(standalone, monkeypatch):
    monkeypatch.undo()
    async with running(service := standalone()) as client:
        await client.post("/events", json=[*events(5), {"raise": 1}, *events(5, 5)])
        killers.install(monkeypatch)
        assert recover(service.config).metrics()["events"] == 10
