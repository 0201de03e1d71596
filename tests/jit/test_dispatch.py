import numba
import numpy as np
import pytest

from streamclf.jit import kernel
from streamclf.jit.dispatch import monomorphic


def _total(monkeypatch, bounds_checks):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", bounds_checks)
    return monomorphic(kernel(eval("lambda values, scale: scale * (values[0] + values[-1])")))


def test_later_calls_take_their_own_arguments(monkeypatch):
    total = _total(monkeypatch, bounds_checks=False)
    assert [total(np.arange(1.0, end), 2) for end in (3, 9)] == [6, 18]


def test_other_types_are_refused_where_bounds_are_checked(monkeypatch):
    total = _total(monkeypatch, bounds_checks=True)
    assert total(np.ones(4), 1) == 2
    with pytest.raises(TypeError, match="other types"):
        total(np.ones(4)[::2], 1)
