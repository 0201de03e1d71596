"""Saved arrays convert to what the code now expects, or are refused with the reason."""

import numpy as np
import pytest

from streamclf.persist.state import IncompatibleStateError, State, by_name

SAVED = np.array([(1, 2.5), (300, -1.0)], [("count", np.int64), ("mean", np.float64)])


def read(dtype, **options):
    return State(arrays={"cells": SAVED}).array("cells", dtype, **options).tolist()


def test_structs_convert_by_the_names_of_their_fields():
    assert read([("mean", np.float32), ("count", np.int16)]) == [(2.5, 1), (-1.0, 300)]
    assert read([("count", np.int64)]) == [(1,), (300,)]


def test_a_new_field_is_zero_or_has_its_default():
    wider = [("weight", np.float32), *SAVED.dtype.descr]
    assert read(wider)[0] == (0.0, 1, 2.5)
    assert read(wider, defaults={"weight": 1})[0] == (1.0, 1, 2.5)


@pytest.mark.parametrize(
    ("dtype", "reason"),
    [
        ([("count", np.int8), ("mean", np.float64)], "cells.count has values that do not fit"),
        ([("count", np.int64), ("mean", np.int64)], "cells.mean has values that do not fit"),
        ([("count", np.int64), ("average", np.float64)], "'mean' and without 'average'"),
        ([("count", np.int64, 2), ("mean", np.float64)], "cells.count was saved with the shape"),
    ],
)
def test_what_has_no_right_value_is_refused(dtype, reason):
    with pytest.raises(IncompatibleStateError, match=reason):
        read(dtype)


def test_a_wrong_shape_is_damage():
    with pytest.raises(ValueError, match="shape"):
        read(SAVED.dtype, shape=(3,))


def test_a_later_version_and_another_parameter_are_named():
    saved = State(version=2, parameters={"bins": 16})
    saved.require("histogram", 3, bins=16)
    with pytest.raises(IncompatibleStateError, match="histogram has version 2"):
        saved.require("histogram", 1)
    with pytest.raises(IncompatibleStateError, match="bins = 16, and this release has 32"):
        saved.require("histogram", 2, bins=32)


def test_columns_go_by_name():
    assert by_name(np.array([[1, 2, 3]]), "abc", "cxa").tolist() == [[3, 0, 1]]
