"""Scores from counts. One that is undefined is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints
from streamclf.jit.arrays import as_dict
from streamclf.metrics.accumulators import Accumulators, recent_scores

_MOST = 0.99  # of the labels


def lifetime(counts: Accumulators, names: Sequence[str], positive: int) -> dict[str, Any]:
    sums = as_dict(counts.sums)
    support = counts.support[: len(names)]
    return _scores(sums, support, counts.confusion, names) | _ranking(counts, counts.odds, positive)


def recent(counts: Accumulators, names: Sequence[str], positive: int) -> dict[str, Any]:
    window = recent_scores(counts)
    label, choice, size = window["label"].astype(int), window["choice"], len(names)
    answered, weight = (choice >= 0) & (label >= 0), window["weight"]
    sums = {
        "weight": weight.sum(),
        "right": weight[answered & (label == choice)].sum(),
        "answered": weight[answered].sum(),
        **{name: (weight * window[name]).sum() for name in ("loss", "majority", "no_change")},
    }
    support = _sum_by(label[label >= 0], weight[label >= 0], size)
    pairs = _sum_by((label * size + choice)[answered], weight[answered], size * size)
    levels, level = np.unique(window["odds"][answered], return_inverse=True)
    cells = window["is_reference"][answered] * len(levels) + level
    odds = _sum_by(cells, weight[answered], 2 * len(levels)).reshape(2, -1)
    scores = _scores(sums, support, pairs.reshape(size, size), names)
    return {"scored": len(window)} | scores | _ranking(counts, odds, positive)


def _sum_by(cells: NDArray[Any], weights: Floats, size: int) -> Floats:
    return np.bincount(cells, weights, size).astype(np.float64)


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _count(weight: float) -> float:
    """Write a weight that is a whole number as one, as it is when events have no weights."""
    return int(weight) if weight % 1 == 0 else weight


def class_scores(support: float, picks: float, hits: float) -> dict[str, float]:
    return {
        "precision": hits / (picks or 1),
        "recall": hits / (support or 1),
        "f1": 2 * hits / (picks + support),
        "support": _count(support),
    }


def _scores(
    sums: dict[str, Any], support: Floats, confusion: Floats, names: Sequence[str]
) -> dict[str, Any]:
    scored, right = sums["weight"], sums["right"]
    chosen = confusion.sum(axis=0)
    chance = float(support @ chosen) / (scored or 1)
    classes = {
        names[slot]: class_scores(total, picks, hits)
        for slot, (hits, picks, total) in enumerate(
            zip(confusion.diagonal().tolist(), chosen.tolist(), support.tolist(), strict=True)
        )
        if picks + total
    }
    return {
        "accuracy": ratio(right, scored),
        "kappa": ratio(right - chance, scored - chance),
        "kappa_temporal": ratio(right - sums["no_change"], scored - sums["no_change"]),
        "macro_f1": ratio(sum(scores["f1"] for scores in classes.values()), len(classes)),
        "log_loss": ratio(sums["loss"], sums["answered"]),
        "baselines": {name: ratio(sums[name], scored) for name in ("majority", "no_change")},
        "classes": classes,
        "confusion": _confusion(confusion, np.flatnonzero(chosen + support), names),
    }


def _confusion(confusion: Floats, slots: Ints, names: Sequence[str]) -> dict[str, dict[str, float]]:
    """A matrix of more than 20 classes leaves out its zeros, or it would dwarf the stream."""
    kept = [names[slot] for slot in slots]
    matrix = confusion[np.ix_(slots, slots)]
    rows: dict[str, dict[str, float]] = {name: {} for name in kept}
    labels, choices = np.nonzero(matrix > (0 if len(kept) > 20 else -1))
    cells = matrix[labels, choices].tolist()
    for label, choice, count in zip(labels.tolist(), choices.tolist(), cells, strict=True):
        rows[kept[label]][kept[choice]] = _count(count)
    return rows


def is_ranked(counts: Accumulators, positive: int) -> bool:
    """Tell whether the reference class is the positive one, or one of two but for stray labels."""
    support, reference = counts.support, counts.status[0].reference
    pair = support[reference] + np.delete(support, reference).max()
    return bool(positive == reference or pair >= _MOST * support.sum())


def _ranking(counts: Accumulators, odds: Floats, positive: int) -> dict[str, float | None]:
    """Give the two ranking scores, of the reference class against the rest.

    `odds` counts the rest and the reference, by rising odds.
    """
    if not is_ranked(counts, positive) or not odds.any(axis=1).all():
        return {"roc_auc": None, "average_precision": None}
    misses, hits = odds.take(np.flatnonzero(odds.any(axis=0)), axis=1)[:, ::-1]
    found = hits.cumsum()
    precision = hits @ (found / (found + misses.cumsum())) / found[-1]
    return {
        "roc_auc": float(misses @ (found - hits / 2) / (found[-1] * misses.sum())),
        "average_precision": float(precision) if positive == counts.status[0].reference else None,
    }
