import numpy as np

from streamclf.engine import pending_answers
from streamclf.engine.pending_answers import PendingAnswers


def _asked(*checksums):
    pending = PendingAnswers(["member"])
    for checksum in checksums:
        pending.add(checksum, 0, np.ones(2), np.ones((2, 1), np.int16))
    return pending


def test_equal_events_get_their_answers_oldest_first():
    pending = _asked(7, 8, 7, 9)
    assert [pending.take_late(7).serial for _ in range(2)] == [1, 3]
    assert pending.take_late(7) is None


def test_the_label_of_the_latest_question_is_not_late():
    pending = _asked(7, 8, 7)
    assert pending.take_late(7) is None
    assert pending.take_late(7).serial == 1


def test_the_oldest_answers_make_room(monkeypatch):
    monkeypatch.setattr(pending_answers, "_MOST_ROWS", 9)
    assert _asked(*range(100)).state().arrays["answers"]["checksum"].tolist() == [97, 98, 99]
