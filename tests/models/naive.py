"""Slow, obvious versions of the two models."""

import math
import statistics

import numpy as np


def bayes(examples, event, classes, alpha=1.0):
    """The probabilities for multinomial text, given numbers that vary in every class."""
    scores = []
    for label in range(classes):
        own = [example for example, known in examples if known == label]
        score = math.log(len(own))
        for name, value in event.items():
            column = [example[name] for example in own if name in example]
            everyone = [example[name] for example, _ in examples if name in example]
            if isinstance(value, float):
                mean, variance = statistics.mean(column), statistics.variance(column)
                score -= 0.5 * math.log(variance) + (value - mean) ** 2 / (2 * variance)
                continue
            if name == "text":
                column = [word for text in column for word in text]
                everyone = [word for text in everyone for word in text]
            known = set(everyone)
            for item in value if name == "text" else [value]:
                if item in known:
                    score += math.log(
                        (column.count(item) + alpha) / (len(column) + alpha * len(known))
                    )
        scores.append(score)
    odds = np.exp(np.array(scores) - max(scores))
    return odds / odds.sum()


def distances(examples, event, settings):
    """From the event to each example in the window, oldest first."""
    window = [example for example, _ in examples[-settings.window :]]
    gaps, own, theirs = [np.zeros(len(window))], [0.0], [np.zeros(len(window))]
    for name, value in event.items():
        weight = settings.text_weight if name == "text" else settings.weights.get(name, 1.0)
        column = [example.get(name) for example in window]
        if value == [] or all(other in (None, []) for other in column):
            continue
        if isinstance(value, float) and settings.metric != "hamming":
            seen = np.array([example[name] for example, _ in examples if name in example])
            gap, along, others = _number(value, column, seen, settings.scale)
            gaps.append(gap * weight)
            own.append(along * weight)
            theirs.append(others * weight)
            continue
        gap = np.array(
            [_text_gap(value, o or []) if name == "text" else o != value for o in column]
        )
        gaps.append(gap * weight)
        # A unit vector, in two coordinates, at the angle whose cosine is 1 - gap.
        own += [weight, 0.0]
        theirs += [weight * (1.0 - gap), weight * np.sqrt(1.0 - (1.0 - gap) ** 2)]
    if settings.metric == "cosine":
        lengths = np.linalg.norm(own) * np.linalg.norm(theirs, axis=0)
        return 1 - np.divide(np.dot(own, theirs), lengths, out=gaps[0], where=lengths > 0)
    orders = {"euclidean": 2, "minkowski": settings.p, "chebyshev": np.inf}
    return np.linalg.norm(gaps, orders.get(settings.metric, 1), axis=0)


def _number(value, column, seen, scale):
    deviation = (seen - seen[0]).std(ddof=1) if len(seen) > 1 else 0.0
    centre, unit = {
        "standard": (seen.mean(), deviation),
        "minmax": (seen.min(), np.ptp(seen)),
        "none": (0.0, 1.0),
    }[scale]
    unit = unit or np.inf
    missing = math.hypot(value - seen.mean(), deviation)
    gap = np.array([missing if other is None else abs(other - value) for other in column])
    others = np.array([seen.mean() if other is None else other for other in column])
    return gap / unit, (value - centre) / unit, (others - centre) / unit


def _text_gap(one, other):
    one, other = set(one), set(other)
    return 1 - len(one & other) / math.sqrt(len(one) * max(len(other), 1))
