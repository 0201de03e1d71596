from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import streamclf
from streamclf.estimators import frames
from streamclf.records.decode import from_objects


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


def awkward_frame(rng, rows):
    seconds = rng.integers(1_700_000_000, 1_730_000_000, rows) + (rng.random(rows) < 0.3) / 4
    times = pd.Series(pd.to_datetime(seconds, unit="s")).where(rng.random(rows) < 0.9)
    return pd.DataFrame(
        {
            "word": rng.choice(np.array(["p", "q r", "", "1", None, np.nan], object), rows),
            "x": rng.normal(size=rows),
            "mixed": rng.choice(np.array([True, 1, 1.5, "1", None, 2**70], object), rows),
            "flag": rng.random(rows) < 0.5,
            "local": times,
            "zoned": times.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
            "fine": pd.to_datetime(rng.integers(10**18, size=rows)),
            "nothing": None,
        }
    )


def cells_of(batch):
    starts, cells, text = batch.records
    found = [
        (text[name:name_end].tobytes(), text[begin:end].tobytes() or repr(number))
        for _, number, name, name_end, begin, end in cells[: starts[-1]].tolist()
    ]
    return [found[begin:end] for begin, end in pairwise(starts)]


@pytest.mark.parametrize("nested", [False, True])
def test_a_frame_gives_the_cells_that_its_rows_would(rng, nested):
    frame, slots = awkward_frame(rng, 60), rng.integers(2, size=60)
    if nested:
        frame["pair"] = rng.random((60, 2)).tolist()
    (batch,) = frames.batches(frame, "label", "ab", slots)
    rows = frame.assign(label=np.array(["a", "b"])[slots]).to_dict("records")
    assert cells_of(batch) == cells_of(from_objects(rows))
