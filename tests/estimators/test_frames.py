import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import streamclf


def answers(table, labels):
    model = streamclf.NaiveBayes()
    model.learn_many(table, labels)
    return model.predict_proba_many(table)[["a", "b"]].to_numpy()


@pytest.fixture
def labels():
    return np.array(["a", "b"] * 20)


def test_arrow_is_read_as_pandas_is(rng, labels):
    frame = pd.DataFrame(
        {
            "x": np.where(rng.random(40) < 0.2, np.inf, rng.normal(size=40) + (labels == "a")),
            "n": pd.array([None, *rng.integers(9, size=39)], "Int64"),
            "kind": pd.Categorical(rng.choice(["p", "q", None], 40)),
            "flag": rng.random(40) < 0.5,
            "pair": rng.random((40, 2)).tolist(),
        }
    )
    table, expected = pa.table(frame), answers(frame, labels)
    chunked = pa.concat_tables([table[:7], table[7:]])
    assert (answers(chunked, pa.chunked_array([labels])) == expected).all()
    assert (answers(table.to_batches()[0], pa.array(labels)) == expected).all()


def test_arrays_are_read_as_pandas_is(rng, labels):
    numbers = np.maximum(rng.normal(size=(40, 3)), 0)
    expected = answers(pd.DataFrame(numbers), labels)
    named = np.rec.fromarrays(numbers.T, names=["0", "1", "2"])
    for array in (numbers, numbers.astype(object), named, scipy.sparse.csr_array(numbers)):
        assert (answers(array, labels[:, None]) == expected).all()
    holes = pd.DataFrame(np.where(numbers > 1, np.nan, numbers))
    assert (answers(np.ma.masked_greater(numbers, 1), labels) == answers(holes, labels)).all()


def test_one_dimension_is_texts_or_a_mistake(labels):
    assert answers(np.array(["win a prize", "see you"] * 20), labels)[0, 0] > 0.99
    with pytest.raises(ValueError, match="shape"):
        answers(np.zeros(40), labels)
