"""Spam that is disguised, padded or unknown does not pass."""

import numpy as np
import pytest

from streamclf.engine import Engine
from tests.support import batch_of, configured, engine_with, feed, predictions

# ruff: noqa: RUF001

WORDS = {
    "spam": "free prize claim cash winner urgent offer bonus voucher lottery".split(),  # noqa: SIM905
    "ham": "lunch meeting tomorrow thanks mother train garden dinner office letter".split(),  # noqa: SIM905
}
COMMON = ["the", "your", "now", "and", "for", "today"]
SPAM = "urgent winner claim your free cash prize and bonus voucher now"
HAM = "thanks for the lunch and dinner meeting tomorrow mother train garden office letter"
FOREIGN = "გამარჯობა, როგორ ხარ დღეს? 12!"


def texts(rng, count, spam_share=0.2):
    labels = rng.choice(["spam", "ham"], count, p=[spam_share, 1 - spam_share]).tolist()
    return [
        {"text": " ".join(rng.choice(WORDS[label] + COMMON, 9)) + ", 12!", "label": label}
        for label in labels
    ]


def taught(events, **settings):
    feed(engine := Engine(configured(settings)), events)
    return engine


def ask(engine, text=None, **fields):
    return predictions(engine.predict(batch_of([{"text": text} | fields])))[0]


@pytest.fixture(scope="module")
def engine():
    return taught(texts(np.random.default_rng(0), 800))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda text: text.translate(str.maketrans("aceopi", "асеорі")),
        lambda text: text.translate(str.maketrans("aeiou", "àéîöü")),
        lambda text: text.translate(str.maketrans("aeilos", "431105")),
        lambda text: " ".join(map(".".join, text.split())),
    ],
)
def test_disguised_spam_is_still_spam(engine, disguise):
    assert ask(engine, disguise(SPAM))["verdict"] == ask(engine, SPAM)["verdict"] == "spam"


def test_a_disguise_is_itself_evidence(rng):
    events = texts(rng, 800)
    for event in [event for event in events if event["label"] == "spam"][::2]:
        event["text"] = event["text"].replace("cash", "c.a.s.h").replace("free", "f.r.e.e")
    engine = taught(events)
    plain, disguised = (
        ask(engine, f"your {word} now")["proba"]["spam"] for word in ("today", "t.o.d.a.y")
    )
    assert disguised > 1.5 * plain


def test_padded_spam_does_not_pass(engine):
    good = " ".join(event["text"] for event in texts(np.random.default_rng(1), 12, 0))
    assert ask(engine, f"{HAM} {good}")["verdict"] == "ham"
    padded = ask(engine, f"{HAM} {SPAM} {good}")
    assert padded["proba"]["spam"] < 0.2
    assert padded["verdict"] == "unsure"
    assert "unknown" not in padded


def test_looking_at_a_passage_changes_nothing_that_is_learned(rng):
    events = [*texts(rng, 200), {"text": f"{HAM} {SPAM} {HAM} {HAM}", "label": "ham"}]
    engines = taught(events), taught(events, **{"verdicts.positive": "nothing"})
    assert ask(engines[0], SPAM)["proba"] == ask(engines[1], SPAM)["proba"]


def test_unknown_words_do_not_save_spam(engine):
    nonsense = " ".join(f"zq{a}{b}" for a in "bcdfghj" for b in "klmnpvw")
    assert ask(engine, f"{SPAM} {nonsense}")["verdict"] == "spam"
    assert ask(engine, f"{HAM} {nonsense}")["verdict"] == "unsure"


@pytest.mark.parametrize("model", ["auto", "nb"])
@pytest.mark.parametrize("spam_share", [0.04, 0.96])
def test_a_text_that_is_mostly_unknown_is_unsure_whatever_the_balance(rng, model, spam_share):
    engine = taught(texts(rng, 800, spam_share), model=model, **{"verdicts.above": 0.9})
    answer = ask(engine, FOREIGN)
    assert (answer["verdict"], answer["unknown"]) == ("unsure", ["text"])
    assert ask(engine, HAM)["verdict"] == "ham"


@pytest.mark.parametrize("model", ["auto", "nb", "knn"])
def test_an_event_with_nothing_known_is_unsure_and_names_its_fields(rng, model):
    engine = taught(texts(rng, 200), model=model)
    odd = {"id": "odd", "message": SPAM, "size": 3}
    known = {"id": "known", "text": HAM, "size": 3}
    answers = feed(engine, [odd, known, odd]) + feed(
        engine, [odd, odd | {"id": 1, "label": "spam"}]
    )
    assert answers.pop(1).keys().isdisjoint(["unknown"])
    assert {(a["verdict"], *a["unknown"]) for a in answers} == {("unsure", "message", "size")}


def test_beside_known_fields_an_unknown_text_counts_only_where_it_is_unusual(rng):
    comments = taught([event | {"links": 0} for event in texts(rng, 300)])
    answer = ask(comments, FOREIGN, links=0)
    assert (answer["verdict"], answer["unknown"]) == ("unsure", ["text"])
    payments = [
        {"text": " ".join("".join(rng.choice(list("bcdfghjk"), 7)) for _ in range(3))}
        | {"amount": 900 if n % 5 == 0 else 9, "label": "ham" if n % 5 else "spam"}
        for n in range(300)
    ]
    assert ask(taught(payments), FOREIGN, amount=9)["verdict"] == "ham"


def test_an_empty_model_calls_no_field_unknown():
    (answer,) = feed(engine_with(), [{"id": "a", "x": 1}])
    assert answer == {"type": "prediction", "id": "a", "prediction": None, "proba": {}}
