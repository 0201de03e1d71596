"""Format 1 of the scores, the "tally", and of the drift detector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclf.persist.format1.arrays import Arrays, structs, under
from streamclf.persist.state import State

_BUCKETS = 5
_CONFIDENCE_BINS = 1000
_CURVE = ("scored", "lifetime", "recent", "majority", "no_change")


def migrate_evaluator(arrays: Arrays, curve: Sequence[Any]) -> State:
    """A service with no broker had its learning `curve` among the extras of its snapshot."""
    drift = under("drift", arrays)
    parts = {"drift": _migrate_drift(drift)} if drift else {}
    return State(parts={"scores": _migrate_scores(arrays, curve)} | parts)


def migrate_shard_scores(facts: dict[str, Any], arrays: Arrays) -> State:
    """Give the scores that one shard sent to the others."""
    return State(facts=facts, parts={"scores": _migrate_scores(arrays)})


def _migrate_scores(arrays: Arrays, curve: Sequence[Any] = ()) -> State:
    points = np.array(curve, np.float64).reshape(-1, len(_CURVE))
    tally = under("tally", arrays)
    classes, ring = len(tally["confusion"]), tally["recent"]
    sums = {name: tally["totals"][name] for name in tally["totals"].dtype.names or ()}
    return State(
        parameters={"doublings": 64, "bin_bits": 7, "recent": len(ring)},
        arrays={
            "sums": structs(**sums, weight=sums["scored"]),
            "status": tally["marks"],
            "learned": tally["learned"][:classes],
            "support": tally["support"][:classes],
            "confusion": tally["confusion"],
            "odds": tally["odds"],
            "confidence": np.zeros((2, _CONFIDENCE_BINS)),
            "curve": structs(**dict(zip(_CURVE, points.T, strict=True))),
            "recent": ring[: tally["marks"][0]["written"]],
        },
    )


def _migrate_drift(drift: Arrays) -> State:
    """The errors since the last change were saved one by one. Sum them into ADWIN's buckets."""
    count, *at = drift["marks"].tolist()
    sums, levels = drift["errors"].astype(np.int64), []
    while len(sums):
        kept = len(sums) if len(sums) <= _BUCKETS else _BUCKETS - 1 + len(sums) % 2
        levels.append(sums[-kept:])
        sums = sums[:-kept].reshape(-1, 2).sum(axis=1)
    errors = np.zeros((len(levels), _BUCKETS + 1), np.int64)
    for row, level in zip(errors, levels, strict=True):
        row[: len(level)] = level
    arrays = {"errors": errors, "buckets": np.array(list(map(len, levels)), np.int64)}
    return State(parameters={"buckets": _BUCKETS}, facts={"count": count, "at": at}, arrays=arrays)
