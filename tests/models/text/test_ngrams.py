import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamclf.engine import Engine
from streamclf.jit.hashing import GOLDEN_RATIO
from streamclf.models.base import LEARN, PREDICT, STEP, VALUE, Steps
from streamclf.models.erased import Erased
from streamclf.models.text import ngrams
from streamclf.models.text.ngrams import NgramModel
from tests.support import batch_of, configured, feed, predictions

INTENTS = {
    "refund": ["please refund my order", "i want a refund now"],
    "delivery": ["please deliver my order", "i want a delivery now"],
    "cancel": ["please cancel my order", "i want a cancellation now"],
}


def run(model, texts, labels=0, action=PREDICT | LEARN):
    """Give the model's logits, in nats, for texts of up to 32 letters."""
    head = np.zeros(len(texts), STEP)
    head["key"], head["last_token"] = range(len(texts)), 8 * np.arange(len(texts))
    for name, value in {"spelling": 8, "classes": 3, "weight": 1, "action": action}.items():
        head[name] = value
    head["label"] = labels
    codes = b"".join(text.replace(" ", "\0").encode().ljust(32, b"\0") for text in texts)
    logits = np.zeros((len(texts), 3, 1), np.int16)
    model.run(Steps(head, np.zeros(0, VALUE), np.frombuffer(bytearray(codes), np.uint32)), logits)
    return logits[..., 0] / 1024


@pytest.fixture
def model():
    model = NgramModel(0)
    model.resize(3)
    run(model, [text for texts in INTENTS.values() for text in texts], [0, 0, 1, 1, 2, 2])
    return model


def test_scores_match_a_slow_reference(model):
    words = [f"\0{word}\0".encode() for word in ("refunded", "my", "order", "order")]
    found = {
        int.from_bytes(w[at : at + n]) | n << 32
        for w in words
        for n in (3, 4)
        for at in range(len(w) - n + 1)
    }
    buckets = [ngram * int(GOLDEN_RATIO) % 2**64 >> 64 - ngrams.BUCKET_BITS for ngram in found]
    texts = model.arrays.texts[buckets]
    values = (texts > 0) * (1 + np.log(7 / (texts + 1)))
    nats = (
        4
        * values
        @ model.arrays.weights[buckets, :3]
        / np.sqrt(values @ values + 5 * (1 + np.log(7)) ** 2)
    )
    asked = run(model, ["refunded my order order", "refunded xqzjord my 0rder"], action=PREDICT)
    assert_allclose(asked, [nats - nats.max()] * 2, atol=0.003)


def test_the_texts_that_it_keeps_go_when_erased_and_when_there_are_many(model):
    def saved():
        return b"".join(array.tobytes() for array in model.state(3).arrays.values())

    model.erase(Erased(np.array([0], np.uint64)))
    assert b"please\0refund" not in saved()
    assert b"please\0cancel" in saved()
    run(model, ["a b"] * ngrams.KEPT, np.arange(ngrams.KEPT) % 3)
    assert b"please\0cancel" not in saved()


def test_it_leaves_two_classes_to_whole_words_once_they_have_examples(model):
    run(model, ["good", "bad"] * ngrams.FEW, [0, 1] * ngrams.FEW)
    assert not run(model, ["good"], action=PREDICT).any()
    assert not len(model.state(3).arrays["spellings"])
    run(model, ["other"] * 20, 2)
    assert run(model, ["others"], action=PREDICT).argmax() == 2


@pytest.mark.parametrize("classes", [2, 3])
def test_inflections_and_typos_count(classes):
    engine, intents = Engine(configured()), list(INTENTS)[:classes]
    feed(
        engine, [{"text": text, "label": intent} for intent in intents for text in INTENTS[intent]]
    )
    for words in ("refunded", "delivered", "cancelling"), ("reffund", "delivry", "cancelation"):
        asked = batch_of([{"text": f"is my order {word}"} for word in words[:classes]])
        assert [answer["prediction"] for answer in predictions(engine.predict(asked))] == intents
