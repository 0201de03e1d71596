from collections import Counter

import numpy as np
import pytest

from streamclf.models.text import feature_table
from streamclf.models.text.feature_table import PAIR
from tests.models.text.support import model_for, run, steps_of

CLASSES = 11
_INVERSE = pow(0x9E3779B1, -1, 1 << 30)


def tokens_for(keys):
    """Reverse `word_key`, for the body."""
    return np.array([(key >> 2) * _INVERSE % (1 << 30) << 1 for key in keys], np.uint32)


def teach_keys(model, texts, labels):
    steps = steps_of(["x"] * len(texts), labels, classes=CLASSES)
    ends = np.cumsum([len(keys) for keys in texts])
    steps.head["first_token"], steps.head["last_token"] = np.r_[0, ends[:-1]], ends
    run(model, steps._replace(tokens=tokens_for(np.concatenate(texts).tolist())))


def word_counts(table):
    features, cells = feature_table.packed(table)
    keys = np.repeat(features["key"], features["length"]).tolist()
    rows = zip(keys, cells["label"].tolist(), cells["count"].tolist(), strict=True)
    return {(key, label): count for key, label, count in rows if not key & PAIR}


@pytest.fixture
def taught(rng):
    """The words crowd the first bucket and the last, from which a search wraps round."""
    words = np.r_[0:120:4, (1 << 32) - 120 : 1 << 32 : 4, 4 * rng.integers(1 << 30, size=200)]
    texts, labels = rng.choice(words, (300, 6)), rng.integers(CLASSES, size=300)
    teach_keys(model := model_for(CLASSES), texts, labels)
    pairs = zip(texts.tolist(), labels.tolist(), strict=True)
    return model, Counter((key, label) for keys, label in pairs for key in set(keys))


def test_it_counts_as_a_dictionary_does(taught):
    model, expected = taught
    assert word_counts(model._table) == expected
    copy = feature_table.unpacked(*feature_table.packed(model._table), CLASSES)
    assert word_counts(copy) == expected


def test_a_rebuild_in_place_keeps_some_classes(taught):
    (model, counts), kept = taught, np.arange(CLASSES) % 3 > 0
    table = feature_table.rebuilt(model._table, kept)
    assert word_counts(table) == {cell: n for cell, n in counts.items() if kept[cell[1]]}
    features, cells = feature_table.packed(table)
    assert features["seen"].sum() == cells["count"].sum()


@pytest.mark.parametrize("share", [0.5, 0.0])
def test_fading_leaves_a_share_of_every_count(taught, share):
    model, counts = taught
    known = model._table.vocabulary.copy()
    feature_table.fade(model._table, np.float32(share))
    assert word_counts(model._table) == {cell: n * share for cell, n in counts.items()}
    features, cells = feature_table.packed(model._table)
    assert features["seen"].sum() == cells["count"].sum()
    assert model._table.vocabulary.tolist() == (known * (share > 0)).tolist()


def test_the_longest_texts_fit_while_the_index_grows(taught, rng):
    model, expected = taught
    texts = 4 * rng.choice(1 << 30, (4, 20_000), replace=False)
    teach_keys(model, texts, 3)
    assert word_counts(model._table) == expected + Counter(
        (key, 3) for key in texts.ravel().tolist()
    )
