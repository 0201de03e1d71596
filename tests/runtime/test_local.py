"""The local journal. A copy of a live directory stands for what a crash would leave."""

import asyncio
import errno
import json
import os
import shutil
from contextlib import closing

import pytest

from streamclf.errors import UserError
from streamclf.persist import log_file
from streamclf.persist.directory import StateDirectory
from streamclf.persist.journal import JournalEntry
from streamclf.persist.snapshot import SHUFFLED, Snapshot
from streamclf.persist.versions import REVISION, NewerReleaseError
from streamclf.runtime import local as module
from streamclf.runtime.replica import Replica
from tests.config.support import changed_defaults
from tests.support import engine_with, feed
from tests.upgrade.support import FORMAT_1
from tests.web.helpers import events, running


async def state_of(service):
    """Give a service's metrics, and its prediction for one event."""
    async with running(service) as client:
        return await asked(client)


async def asked(client):
    opinion = await client.post("/predict", json={"x": 1.4, "y": 0.5})
    return (await client.get("/stats")).json(), opinion.json()


def no_room(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
async def crashed(standalone, tmp_path):
    """A directory with three entries of ten events in its journal."""
    async with running(standalone({"state.dir": tmp_path / "live"})) as client:
        for start in (0, 10, 20):
            await client.post("/events", json=events(10, start))
        shutil.copytree(tmp_path / "live", tmp_path / "state")
    [journal] = (tmp_path / "state").glob("journal-*")
    return journal


async def test_a_crash_and_a_clean_stop_both_keep_everything(standalone, tmp_path):
    async with running(standalone()) as client:
        await client.post("/events", json=[*events(50), {"id": "late", "x": 2}, 7])
        await client.post("/labels", json={"id": "early", "label": "ham", "x": 1})
        before = await asked(client)
        shutil.copytree(tmp_path / "state", tmp_path / "copy")
    for folder in ("state", "copy"):
        service = standalone({"state.dir": tmp_path / folder})
        async with running(service) as client:
            assert await asked(client) == before
            assert len((await service.charts())["history"]) == 50
            await client.post(
                "/events", json=[{"id": "late", "label": "ham"}, {"id": "early", "x": 0}]
            )
            assert (await client.get("/stats")).json()["scored"] == 52


@pytest.mark.parametrize(
    ("cut", "junk", "kept"), [(5, b"", 20), (5, bytes(9), 20), (0, b"\0SC", 30)]
)
async def test_a_torn_last_write_is_dropped(standalone, crashed, tmp_path, cut, junk, kept):
    data = crashed.read_bytes()
    crashed.write_bytes(data[: len(data) - cut] + junk)
    async with running(standalone()) as client:
        assert (await client.get("/stats")).json()["events"] == kept
        await client.post("/events", json=events(10, 100))
        shutil.copytree(tmp_path / "state", tmp_path / "again")
    stats, _ = await state_of(standalone({"state.dir": tmp_path / "again"}))
    assert stats["events"] == kept + 10


async def test_damage_in_the_middle_stops_the_service_and_changes_nothing(standalone, crashed):
    data = bytearray(crashed.read_bytes())
    data[len(data) // 2] ^= 1
    crashed.write_bytes(data)
    with pytest.raises(UserError, match=rf"{crashed.name}, the entry at byte \d+"):
        await state_of(standalone())
    assert crashed.read_bytes() == data


@pytest.mark.parametrize("lost", ["snapshot", "journal-*"])
async def test_a_lost_file_never_means_a_fresh_model(standalone, crashed, lost):
    next(crashed.parent.glob(lost)).unlink()
    with pytest.raises(UserError, match="is missing"):
        await state_of(standalone())


async def test_changed_model_settings_are_named(standalone, crashed):
    with pytest.raises(UserError, match="model"):
        await state_of(standalone({"model": "knn"}))


async def test_other_settings_change_only_what_comes_after(standalone, tmp_path):
    patient = {"labels.default": "ham", "labels.after": 1000}
    unlabelled = [{"id": n, "x": n} for n in range(30)]
    async with running(standalone(patient | {"state.dir": tmp_path / "live"})) as client:
        await client.post("/events", json=unlabelled[:20])
        shutil.copytree(tmp_path / "live", tmp_path / "state")
    hasty = standalone(patient | {"labels.after": 2})
    async with running(hasty) as client:
        assert (await client.get("/stats")).json()["learned"] == 0
        await client.post("/events", json=unlabelled[20:])
        stats = (await client.get("/stats")).json()
        assert stats["learned"] > 20
        assert module.recover(hasty.config).metrics() == stats


@pytest.mark.parametrize("failing", ["pwrite", "fsync"])
async def test_a_full_disk_refuses_and_then_recovers(standalone, tmp_path, monkeypatch, failing):
    async with running(standalone()) as client:
        await client.post("/events", json=events(20))
        before = await asked(client)
        with monkeypatch.context() as patch:
            patch.setattr(os, failing, no_room)
            refused = await client.post("/events", json=events(500, 100))
        assert refused.status_code == 503
        assert "No space left" in refused.json()["error"]
        assert await asked(client) == before
        await client.post("/events", json=events(5, 20))
        after = await asked(client)
        shutil.copytree(tmp_path / "state", tmp_path / "copy")
    assert after[0]["events"] == 25
    assert await state_of(standalone({"state.dir": tmp_path / "copy"})) == after


async def test_a_snapshot_that_cannot_be_written_loses_nothing(standalone, monkeypatch):
    for start in (0, 20):
        with monkeypatch.context() as patch:
            async with running(standalone()) as client:
                await client.post("/events", json=events(20, start))
                before = await asked(client)
                patch.setattr(Snapshot, "save", no_room)
    assert await state_of(standalone()) == before


async def test_the_journal_is_trimmed_behind_snapshots(standalone, tmp_path):
    service = standalone({"state.journal_mb": 1, "fields.ignore": "padding"})
    async with running(service) as client:
        for event in events(40):
            await client.post("/events", json=event | {"padding": os.urandom(100_000).hex()})
        while len(list((tmp_path / "state").glob("journal-*"))) > 1:
            await asyncio.sleep(0.01)
        assert sum(path.stat().st_size for path in (tmp_path / "state").glob("journal-*")) < 2e6
        assert module.recover(service.config).metrics() == (await client.get("/stats")).json()


async def test_an_export_overtaken_by_a_checkpoint_reads_again(
    standalone, crashed, tmp_path, monkeypatch
):
    load = Snapshot.load

    def overtaken(path):
        monkeypatch.undo()
        snapshot = load(path)
        shutil.rmtree(crashed.parent)
        shutil.copytree(tmp_path / "live", crashed.parent)  # As its clean stop left it.
        return snapshot

    monkeypatch.setattr(Snapshot, "load", overtaken)
    assert module.recover(standalone().config).metrics()["events"] == 30


async def test_an_entry_that_fails_outside_its_records_is_taken_back(standalone, monkeypatch):
    outcomes = Replica.outcomes

    def fragile(replica, entry, pieces):
        yield from outcomes(replica, entry, pieces)
        if b"poison" in entry.data:
            raise ZeroDivisionError

    monkeypatch.setattr(Replica, "outcomes", fragile)
    async with running(standalone()) as client:
        await client.post("/events", json=events(20))
        before = await asked(client)
        assert (await client.post("/events", json={"poison": 1})).status_code == 500
        assert await asked(client) == before
        assert (await client.post("/events", json=events(1, 20))).status_code == 200


async def test_a_directory_has_one_owner_and_is_private(standalone, tmp_path):
    async with running(standalone({"http.token": "correct-horse"})):
        with pytest.raises(UserError, match="in use by another process"):
            await state_of(standalone())
    for path in [tmp_path / "state", *(tmp_path / "state").iterdir()]:
        assert path.stat().st_mode & 0o077 == 0, path
    assert "correct-horse" not in repr(vars(Snapshot.load(tmp_path / "state" / "snapshot")))


async def test_a_directory_that_cannot_be_made_is_named(standalone, tmp_path):
    (tmp_path / "state").touch()
    with pytest.raises(UserError, match=r"choose another state\.dir"):
        await state_of(standalone())


async def test_a_seed_starts_a_service_and_never_overwrites_one(standalone, crashed, tmp_path):
    seed, seeded = tmp_path / "live" / "snapshot", {"state.dir": tmp_path / "seeded"}
    for start in (30, 40):
        async with running(standalone(seeded, seed)) as client:
            await client.post("/events", json=events(10, start))
    stats, _ = await state_of(standalone(seeded))
    assert stats["learned"] == 50
    with pytest.raises(UserError, match="--load seeds a new service"):
        await state_of(standalone(seed=seed))


async def test_a_seed_trained_on_shuffled_rows_brings_its_model_and_no_scores(standalone, tmp_path):
    engine = engine_with()
    feed(engine, events(40))
    engine.snapshot({SHUFFLED: True}).save(tmp_path / "trained")
    stats, answer = await state_of(standalone(seed=tmp_path / "trained"))
    assert (stats["events"], stats["scored"]) == (0, 0)
    assert answer["prediction"] is not None


async def test_a_service_keeps_its_settings_when_the_defaults_change(standalone, tmp_path):
    async with running(standalone({"model": "knn"})) as client:
        await client.post("/events", json=events(100))
        before = await asked(client)
        shutil.copytree(tmp_path / "state", tmp_path / "crashed")
    with changed_defaults("knn", k=9, window=50):
        for folder in ("state", "crashed", "crashed"):
            service = standalone({"model": "knn", "state.dir": tmp_path / folder})
            assert await state_of(service) == before


async def test_an_earlier_revision_is_checkpointed_before_the_first_request(standalone, tmp_path):
    shutil.copytree(FORMAT_1 / "service", tmp_path / "state")
    async with running(standalone()) as client:
        assert (await client.get("/stats")).json()["events"] == 121
        snapshot, entries = StateDirectory(tmp_path / "state").peek()
    assert (snapshot.revision, entries) == (REVISION, [])


async def test_a_later_revision_stops_the_service_and_changes_nothing(standalone, crashed):
    with closing(log_file.LogFile(crashed, crashed.stat().st_size)) as journal:
        journal.append(JournalEntry(3, revision=REVISION + 1).encode())
    before = {path: path.read_bytes() for path in crashed.parent.iterdir()}
    with pytest.raises(NewerReleaseError, match=f"revision {REVISION + 1}.*upgrade"):
        await state_of(standalone())
    assert {path: path.read_bytes() for path in crashed.parent.iterdir()} == before


async def test_labels_that_match_nothing_are_dead_lettered(standalone, tmp_path):
    async with running(standalone({"labels.patience": "1ms"})) as client:
        await client.post("/labels", json={"id": "ghost", "label": "spam"})
        await asyncio.sleep(0.01)
        await client.post("/events", json=events(3))
    dead = json.loads((tmp_path / "state" / "unmatched.jsonl").read_text())
    assert dead == {"id": "ghost", "label": "spam"}
