"""LightGBM (Ke et al. 2017) chooses the splits of each tree.

It is called through its C API. Its Python package imports SciPy, and scikit-learn and pandas if it
finds them, which takes over a second: longer than most replays.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.errors import UserError
from streamclf.jit import Floats, StructArray
from streamclf.models.ensemble.members.trees.forest import DEPTH, LEAVES, leaves_only

DAMPING = 2.0
"""Added to a leaf's hessian: an L2 penalty."""

OFFERED_SHARE = 0.5
"""Each split is chosen among this share of the inputs, drawn at random."""

_SETTINGS = {
    "objective": "custom",
    "num_leaves": LEAVES,
    "max_depth": DEPTH,
    "lambda_l2": DAMPING,
    "feature_fraction_bynode": OFFERED_SHARE,
    "bin_construct_sample_cnt": 2048,
    "use_missing": "false",
    # With these, the same examples give the same trees whatever the cores and their load.
    "num_threads": 1,
    "deterministic": "true",
    "force_col_wise": "true",
    "verbosity": -1,
}
_FLOAT64, _ROW_MAJOR = 1, 1  # The C API's codes.
_TEXT_BYTES = 1 << 18  # Room for one tree as text, with the header that lists the inputs.


@cache
def _library() -> ctypes.CDLL:
    package = find_spec("lightgbm")
    if package is None or package.origin is None:
        raise UserError("the model `auto` needs LightGBM: pip install lightgbm")
    folder = Path(package.origin).parent
    name = {"darwin": "lib/lib_lightgbm.dylib", "win32": "bin/lib_lightgbm.dll"}
    try:
        library = ctypes.CDLL(str(folder / name.get(sys.platform, "lib/lib_lightgbm.so")))
    except OSError as error:
        raise UserError(
            f"LightGBM cannot be loaded ({error}); it needs OpenMP: "
            "`apt install libgomp1` or `brew install libomp`"
        ) from None
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library


def _call(function: str, *arguments: Any) -> None:
    if getattr(_library(), f"LGBM_{function}")(*arguments):
        raise RuntimeError(f"LightGBM failed: {_library().LGBM_GetLastError().decode()}")


class TreeGrower:
    """Grows trees on one matrix, each for the gradients that it is given."""

    def __init__(self, booster: ctypes.c_void_p) -> None:
        self._booster, self._grown = booster, 0
        self._text = ctypes.create_string_buffer(_TEXT_BYTES)

    def grow(self, gradients: NDArray[np.float32], hessians: NDArray[np.float32]) -> StructArray:
        """Give the nodes of a tree, whose inputs are the matrix's columns."""
        stuck, length = ctypes.c_int(), ctypes.c_int64()
        derivatives = gradients.ctypes, hessians.ctypes
        _call("BoosterUpdateOneIterCustom", self._booster, *derivatives, ctypes.byref(stuck))
        if stuck.value:
            self._grown = max(self._grown, 1)  # LightGBM keeps a bare root only as its first tree.
            return leaves_only(1).ravel()
        into = ctypes.c_int64(_TEXT_BYTES), ctypes.byref(length), self._text
        _call("BoosterSaveModelToString", self._booster, self._grown, 1, 0, *into)
        self._grown += 1
        return _parse_tree(self._text.value)


@contextmanager
def tree_grower(matrix: Floats, seed: int) -> Iterator[TreeGrower]:
    """Bin a matrix of [example, input], and give a grower for it."""
    # Few examples need smaller leaves, and fewer bins lose them nothing.
    by_size = {
        "min_data_in_leaf": min(max(len(matrix) // 256, 8), 25),
        "max_bin": min(max(len(matrix) // 32, 63), 255),
    }
    chosen = _SETTINGS | by_size | {"seed": seed}
    settings = " ".join(f"{key}={value}" for key, value in chosen.items())
    dataset, booster = ctypes.c_void_p(), ctypes.c_void_p()
    with ExitStack() as stack:
        cells = matrix.ctypes, _FLOAT64, *matrix.shape, _ROW_MAJOR
        _call("DatasetCreateFromMat", *cells, settings.encode(), None, ctypes.byref(dataset))
        stack.callback(_call, "DatasetFree", dataset)
        _call("BoosterCreate", dataset, settings.encode(), ctypes.byref(booster))
        stack.callback(_call, "BoosterFree", booster)
        yield TreeGrower(booster)


def _parse_tree(model: bytes) -> StructArray:
    """Read the tree of a model in LightGBM's text format, and put each two siblings together."""

    def numbers(key: bytes) -> Floats:
        begin = model.index(b"\n%s=" % key) + len(key) + 2
        return np.array(model[begin : model.index(b"\n", begin)].split(), np.float64)

    # A child that is not negative is the number of a split.
    children = np.column_stack([numbers(b"left_child"), numbers(b"right_child")]).ravel()
    places = np.zeros(len(children) // 2, np.int64)
    places[children[children >= 0].astype(np.int64)] = 1 + np.flatnonzero(children >= 0)
    tree = leaves_only(1).ravel()
    tree["input"][places] = numbers(b"split_feature")
    tree["threshold"][places] = numbers(b"threshold")
    tree["child"][places] = 1 + 2 * np.arange(len(places))
    return tree
