from copy import deepcopy

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamclf.features.text.tokeniser import token_names
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.text import feature_table
from streamclf.models.text.steps import FADE_EVERY
from tests.features.text.support import spans_of
from tests.models.text import naive
from tests.models.text.support import (
    answers_for,
    ask,
    corpus,
    letter,
    model_for,
    run,
    steps_of,
    teach,
)


@pytest.fixture
def trained(rng):
    model = model_for()
    teach(model, *corpus(rng, 1500))
    return model


def copy_of(model, classes=2):
    copy = model_for(classes)
    copy.restore(deepcopy(model.state()))
    return copy


def same_state(one, other):
    return all(
        np.array_equal(array, theirs.arrays[name])
        for ours, theirs in zip(one.state().walk(), other.state().walk(), strict=True)
        for name, array in ours.arrays.items()
    )


def accuracy(proba, labels):
    return (proba.argmax(axis=1) == labels).mean()


@pytest.mark.parametrize(("classes", "count"), [(2, 350), (5, 100)])
def test_members_match_a_slow_reference(rng, classes, count):
    model, slow = model_for(classes), naive.Members(classes)
    for text, label in zip(*corpus(rng, count, classes), strict=True):
        ask(model, text, classes=classes)
        assert_allclose(model._buffers.scores, slow.scores(text), rtol=1e-4, atol=1e-4)
        slow.learn(text, label, teach(model, [text], label, classes=classes)[0, label])


def test_neither_cuts_nor_saves_nor_spare_room_change_a_bit(rng):
    texts, labels = corpus(rng, 3000, 3)
    actions = rng.choice([0, PREDICT, LEARN, PREDICT | LEARN, CORRECT], len(texts))
    steps = steps_of(texts, labels, actions, classes=3, previous=(labels + 1) % 3)
    whole, model, parts = run(model_for(3), steps), model_for(9), []
    for head in np.split(steps.head, [1, 2, 50, 51, 700, 2000]):
        parts.append(run(model, steps._replace(head=head)))
        model = copy_of(model, 9)
    assert_array_equal(np.concatenate(parts), whole)


def test_a_long_text_neither_overflows_nor_loses_its_last_words(trained):
    long = " ".join(f"c1w{n % 300} w{n * 7 % 293}" for n in range(9000))
    teach(trained, [long + " finale"] * 2, [1, 1])
    assert_allclose(ask(trained, long, "finale").sum(axis=1), 1)
    assert ask(trained, "finale")[0, 1] > ask(trained, "")[0, 1]


def test_predicting_changes_nothing(trained, rng):
    before = copy_of(trained)
    ask(trained, *corpus(rng, 50)[0], "new words", "")
    assert same_state(trained, before)


@pytest.mark.parametrize(("classes", "count", "least"), [(2, 1000, 0.95), (200, 8000, 0.85)])
def test_it_learns_two_classes_or_many(rng, classes, count, least):
    texts, labels = corpus(rng, count, classes)
    proba = teach(model_for(classes), texts, labels, classes=classes)
    assert accuracy(proba[-500:], labels[-500:]) > least


def test_padding_with_unknown_words_changes_nothing(trained):
    words, padding = ["w1", "c1w2", "w3", "c0w40"], " ".join(f"pad{n}x" for n in range(500))
    padded = [f"{' '.join(words)} {padding}", f"{padding} {' zzz '.join(words)}"]
    assert_array_equal(ask(trained, *padded), ask(trained, *[" ".join(words)] * 2))


def test_short_texts_are_trusted_more_unless_the_model_was_saved_without_that(trained):
    texts, state = ["c1w2 c1w3", " ".join(f"w{n}" for n in range(60))], deepcopy(trained.state())
    state.arrays["progress"]["trusts_short"] = False
    (older := model_for()).restore(state)
    (short, long), (older_short, older_long) = ask(trained, *texts), ask(older, *texts)
    assert short[1] > older_short[1] > 0.5
    assert_array_equal(long, older_long)


def test_a_near_copy_of_a_reported_text_is_caught(trained):
    words = [f"c0w{n}" for n in range(1, 5)] + [f"w{n}" for n in range(30, 42)]
    assert ask(trained, " ".join(words))[0, 1] < 0.01
    teach(trained, [" ".join(words)], 1)
    words[7], words[12] = "changed", "w2"
    assert ask(trained, " ".join(words))[0, 1] > 0.5


def test_a_correction_leaves_the_counts_as_if_the_label_had_been_right(trained):
    text, right = "w1 brand w2 new c1w1 words w3", copy_of(trained)
    teach(right, [text], 1)
    teach(trained, [text], 0)
    teach(trained, [text], 1, action=CORRECT, previous=0)

    def counts(model):
        entries, cells = feature_table.packed(model._table)
        keys = np.repeat(entries["key"], entries["length"]).tolist()
        rows = zip(keys, cells[["label", "count"]].tolist(), strict=True)
        return {(key, label): count for key, (label, count) in rows if count}

    assert counts(trained) == counts(right)
    assert_array_equal(trained.state().arrays["examples"], right.state().arrays["examples"])
    assert ask(trained, "brand new words")[0, 1] > 0.9


def test_late_labels_teach_as_well(rng):
    texts, labels = corpus(rng, 1000)
    order = np.argsort(np.r_[np.arange(1000), np.arange(1000) + 20.5])
    event, is_label = order % 1000, order >= 1000
    origins = np.where(is_label, np.argsort(order)[event], -1)
    actions = np.where(is_label, LEARN, PREDICT)
    steps = steps_of([texts[at] for at in event], labels[event], actions, origin=origins)
    model, answers = model_for(), answers_for(steps)
    model.run(steps, answers)
    assert accuracy(answers.proba[~is_label][500:], labels[500:]) > 0.95
    assert model.report()["members"]["counts"]["accuracy"] < 1  # It was scored before the label.


def test_it_follows_drift(rng):
    texts, labels = corpus(rng, 12_000)
    labels[10_000:] = 1 - labels[10_000:]
    assert accuracy(teach(model_for(), texts, labels)[-1000:], labels[-1000:]) > 0.9


@pytest.mark.parametrize("classes", [2, 10])
def test_a_corpus_sorted_by_class_gives_a_usable_model(rng, classes):
    (texts, labels), model = corpus(rng, 3000, classes), model_for(classes)
    order = np.argsort(labels[:2500], kind="stable")
    teach(model, [texts[at] for at in order], labels[order], classes=classes)
    assert accuracy(ask(model, *texts[2500:], classes=classes), labels[2500:]) > 0.93


def test_a_lists_headers_do_not_drown_out_a_spam(rng):
    texts, labels = corpus(rng, 600)
    listed = "".join(f"Received: from relay{n}.list.example\n" for n in range(40))
    extras = [listed * int(label == 0 and at % 2) for at, label in enumerate(labels)]
    model = model_for()
    teach(
        model, [letter(t, extra=e) for t, e in zip(texts, extras, strict=True)], labels, mail=True
    )
    assert ask(model, letter("c1w1 c1w2 c1w3 c1w4 c1w5 c1w6", extra=listed), mail=True)[0, 1] > 0.5


def test_endless_new_tokens_neither_grow_it_nor_crowd_out_real_words(trained, rng):
    flood = steps_of(["x"] * (FADE_EVERY + 100), rng.integers(2, size=FADE_EVERY + 100))
    flood.head["first_token"] = 50 * np.arange(len(flood.head))
    flood.head["last_token"] = flood.head["first_token"] + 50
    tokens = 2 * rng.integers(2**31, size=50 * len(flood.head), dtype=np.uint32)
    first, second = (flood._replace(head=head, tokens=tokens) for head in np.split(flood.head, 2))
    run(trained, first)
    copy = copy_of(trained)
    assert_array_equal(run(trained, second), run(copy, second))
    assert trained._table.slots.nbytes + trained._table.entries.nbytes < 100e6
    assert len(trained.state().arrays["features"]) <= feature_table.MOST_ENTRIES
    texts, labels = corpus(rng, 300)
    assert accuracy(ask(trained, *texts), labels) > 0.9


def test_a_forgotten_class_is_absent(trained):
    trained.resize(0, 3)
    teach(trained, ["only here w1"], 2, classes=3)
    trained.forget([], [2])
    proba = ask(trained, "only here", "", classes=3)
    assert_array_equal(proba[0], proba[1])
    assert proba[0, 2] == 0


@pytest.mark.parametrize(
    ("name", "field"),
    [("features", "length"), ("cells", "label"), ("window", "label")],
)
def test_a_damaged_state_is_refused(trained, name, field):
    state = trained.state()
    state.arrays[name][field][3] = 1 << 20
    with pytest.raises(ValueError, match=r"out of range|do not match"):
        model_for().restore(state)


def test_its_size_is_known_without_saving(trained):
    assert trained.nbytes == pytest.approx(trained.state().nbytes, rel=0.01)


def test_an_explanation_has_real_words_and_the_nearest_text(trained):
    text = "w1 cheap pills w2 c1w1"
    teach(trained, ["cheap pills w5", "cheap pills w2"], 1, key=77)

    class Names:
        classes = ("ham", "spam")
        word = token_names(*spans_of([text]), True).get

        @staticmethod
        def events(keys):
            return ["reported" if key == 77 else None for key in keys]

    before = copy_of(trained)
    explanation = msgspec.to_builtins(trained.explain(steps_of([text]), 0, Names))
    weights = {reason["word"]: reason["weight"] for reason in explanation["words"]}
    assert (explanation["for"], explanation["against"]) == ("spam", "ham")
    assert max(weights, key=weights.get) == "c1w1"
    assert min(weights["cheap"], weights["cheap pills"]) > 0
    assert explanation["neighbors"][0]["id"] == "reported"
    assert same_state(trained, before)
