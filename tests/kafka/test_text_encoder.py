from streamclf.features.sentences.sentence_encoder import SentenceEncoder
from tests.features.sentences.support import tickets, write_encoder
from tests.kafka.support import offline, predictions


def test_a_standby_takes_over_without_encoding_again(rig, workers, tmp_path, monkeypatch):
    settings = {"model": "auto", "text.encoder": write_encoder(tmp_path)}
    first, later = tickets(30), tickets(6, first=30, synonym=2)
    expected, encoded, encode = offline(rig, first + later, settings), [], SentenceEncoder.encode
    rig.create(rig.events)
    owner = workers.active(settings)
    rig.produce(rig.events, first)
    predictions(rig, 30)
    monkeypatch.setattr(SentenceEncoder, "encode", lambda s, t: encoded.extend(t) or encode(s, t))
    standby = workers.start(settings).becomes("standby")
    owner.stop()
    standby.becomes("active")
    rig.produce(rig.events, later)
    assert predictions(rig, 36) == expected
    assert set(encoded) == {event["text"] for event in later}
