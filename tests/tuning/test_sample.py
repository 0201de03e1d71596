import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamclf.models.base import CORRECT, LEARN, PREDICT, Answers
from streamclf.tuning.sample import Sample
from tests.models.driver import Driver, Row


@pytest.fixture
def names():
    return Driver("nb")


@pytest.fixture
def sample(names):
    rows = [
        Row(LEARN, {"x": 1.0, "gone": 2.0}, 0, key=1),
        Row(PREDICT, {"x": 9.0}),
        Row(PREDICT | LEARN, {"x": "low", "text": ["word"]}, 0, key=2),
        Row(CORRECT, {"x": 1.0, "gone": 2.0}, 1, key=1),
    ]
    sample = Sample()
    sample.resize(3, 2)
    for row in rows:
        sample.run(names.steps([row]), Answers(np.ones((1, 2)), np.zeros((1, 2, 0), np.int16)))
    sample.forget(names.columns("gone"), [])
    return sample


def test_it_keeps_the_examples_with_their_final_labels_and_columns(sample, names):
    head = sample.examples().head
    assert head["label"].tolist() == [1, 0]
    assert (head["last"] - head["first"]).tolist() == [1, 1]
    assert sample.describe(names) == {"fields": {"x": {"kind": "mixed"}}}


def test_it_is_saved_and_restored(sample):
    copy = Sample()
    copy.resize(3, 2)
    copy.restore(sample.state())
    for found, expected in zip(copy.examples(), sample.examples(), strict=True):
        assert_array_equal(found, expected[: len(found)])
    assert copy.size == 2
    with pytest.raises(ValueError, match="out of range"):
        Sample().restore(sample.state())
