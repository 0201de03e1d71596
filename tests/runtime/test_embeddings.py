"""A service with a sentence encoder keeps the vectors in its journal."""

import asyncio
import json
import shutil
import threading

import pytest

from streamclf.errors import UserError
from streamclf.features.sentences.sentence_encoder import SentenceEncoder
from streamclf.persist.journal import JournalEntry
from streamclf.runtime.local import recover
from streamclf.runtime.replica import Replica
from tests.features.sentences.support import tickets, write_encoder
from tests.support import batch_of, configured, predictions
from tests.web.helpers import running


@pytest.fixture
def threads(monkeypatch):
    """List the thread of each call to an encoder."""
    calls, encode = [], SentenceEncoder.encode

    def noting(self, texts):
        calls.append(threading.current_thread())
        return encode(self, texts)

    monkeypatch.setattr(SentenceEncoder, "encode", noting)
    return calls


async def test_recovery_needs_no_encoding_and_refuses_another_encoder(
    standalone, tmp_path, threads
):
    settings = {"model": "auto", "text.encoder": write_encoder(tmp_path / "encoder")}
    asked, copy = tickets(3, synonym=2), {"state.dir": tmp_path / "copy"}
    async with running(standalone(settings)) as client:
        await client.post("/events", json=[*tickets(30), 7])
        assert len(threads) == 1
        before = (await client.post("/predict", json=asked)).json()
        shutil.copytree(tmp_path / "state", tmp_path / "copy")
    assert threading.current_thread() not in threads
    threads.clear()
    shutil.move(tmp_path / "encoder", tmp_path / "moved")
    assert recover(configured(copy)).metrics()["events"] == 30
    changed = standalone(settings | copy | {"text.encoder": write_encoder(tmp_path / "b", seed=1)})
    with pytest.raises(UserError, match="fingerprint"):
        await changed.run(asyncio.Event())
    async with running(
        standalone(settings | copy | {"text.encoder": str(tmp_path / "moved")})
    ) as client:
        assert not threads
        assert (await client.post("/predict", json=asked)).json() == before


def test_a_standby_follows_the_journal_to_the_bit_without_encoding(tmp_path, threads):
    config = configured({"text.encoder": write_encoder(tmp_path)})
    owner, standby = Replica.start(config), Replica.start(config)
    entry = JournalEntry.of(1, [json.dumps(event).encode() for event in tickets(20)])
    answers = predictions(owner.outcomes(entry, [range(7), range(7, 20)]))
    threads.clear()
    assert predictions(standby.outcomes(JournalEntry.decode(entry.encode()))) == answers
    assert not threads
    assert predictions(Replica.start(config).engine.process(batch_of(tickets(20)))) == answers
