"""Rewriting a copy of the example log, as if each corrected label had been right from the start."""

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Ints, StructArray
from streamclf.join.logged_labels import GIVEN, HELD, LoggedLabels


def correcting(log: LoggedLabels) -> Ints:
    """List the rows that moved a learned example to another class."""
    previous = log.rows["previous"]
    changes = (previous >= 0) & (previous != log.head["label"])
    return np.flatnonzero(changes & (log.rows["kind"] == GIVEN))


def first_corrected(logs: list[LoggedLabels]) -> int | None:
    """Find the first generation in which a label was learned that has since been corrected."""
    corrected = (log.head["key"][correcting(log)] for log in logs)
    keys = np.concatenate([np.empty(0, np.uint64), *corrected])
    return next((at for at, log in enumerate(logs) if len(_learning(log, keys))), None)


def fold_corrections(log: LoggedLabels, cut: int | None = None) -> None:
    """Give each example its last label when it is first learned, and make repeats of the others.

    No label moves across the row `cut`, since a checkpoint holds only what came before it.
    """
    corrections = correcting(log)
    firsts = _learning(log, log.head["key"][corrections])
    rows = np.union1d(corrections, firsts)
    rows = rows[np.argsort(log.head["key"][rows], kind="stable")]
    is_first = np.isin(rows, firsts)
    origins = rows[np.maximum.accumulate(np.where(is_first, np.arange(len(rows)), 0))]
    names = log.head[["key", "fingerprint"]]
    folded = ~is_first & np.isin(origins, firsts) & (names[origins] == names[rows])
    folded &= (origins < (cut or 0)) == (rows < (cut or 0))
    rows, origins = rows[folded], origins[folded]
    log.rows["previous"][rows] = log.head["label"][rows]
    is_last = np.diff(origins, append=-1) != 0
    _relabel(log.head, log.rows, origins[is_last], rows[is_last])


def _learning(log: LoggedLabels, keys: NDArray[np.uint64]) -> Ints:
    """List the rows at which the events with these keys were first learned."""
    is_first = (log.rows["previous"] < 0) & (log.rows["kind"] != HELD)
    return np.flatnonzero(is_first & np.isin(log.head["key"], keys))


def _relabel(head: StructArray, about: StructArray, targets: Ints, sources: Ints) -> None:
    for name in "label", "weight":
        head[name][targets] = head[name][sources]
    about["classes"][targets] = np.maximum(about["classes"][targets], head["label"][targets] + 1)
