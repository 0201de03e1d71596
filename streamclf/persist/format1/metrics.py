"""Format 1 of the scores, the "tally", and of the drift detector."""

from typing import Any

import numpy as np

from streamclf.persist.format1.arrays import Arrays, structs, under
from streamclf.persist.state import State

_BUCKETS = 5


def migrate_evaluator(arrays: Arrays) -> State:
    drift = under("drift", arrays)
    parts = {"drift": _migrate_drift(drift)} if drift else {}
    return State(parts={"scores": _migrate_scores(arrays)} | parts)


def migrate_shard_scores(facts: dict[str, Any], arrays: Arrays) -> State:
    """Give the scores that one shard sent to the others."""
    return State(facts=facts, parts={"scores": _migrate_scores(arrays)})


def _migrate_scores(arrays: Arrays) -> State:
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
