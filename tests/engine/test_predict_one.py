import pytest

from tests.support import batch_of, engine_with, feed, predictions

TEXTS = ["win cash now, claim your prize", "see you at lunch today then", "中文 café one two three"]
ASKED = [{"text": text, "x": x, "who": "a"} for text in TEXTS for x in (0, 1)] + [{"new": 1}]


@pytest.mark.parametrize("settings", [{}, {"model": "auto"}, {"fields.tenant": "who"}])
def test_it_answers_as_a_batch_of_one_does_and_changes_nothing(settings):
    engine = engine_with(settings | {"verdicts.min_examples": 5})
    for labels in ([], ["ham"], ["spam", "ham"] * 10, ["spam", "ham", "other"]):
        feed(engine, [ASKED[2 * (n % 2)] | {"label": label} for n, label in enumerate(labels)])
        before = engine.snapshot().encode()
        for record in ASKED:
            [whole] = predictions(engine.predict(batch_of([record]), live=True))
            wanted = {key: whole[key] for key in ("prediction", "proba", "verdict") if key in whole}
            assert engine.predict_one(record) == wanted
        assert engine.snapshot().encode() == before


def test_a_bad_event_raises_with_the_reason():
    with pytest.raises(ValueError, match="'x' is beyond"):
        engine_with().predict_one({"x": 1e300})
