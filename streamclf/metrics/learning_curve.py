"""A learning curve is the course of a stream's scores, thinned to what a chart can show."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

POINTS = 400
"""A curve keeps this many points at most."""


class CurvePoint(NamedTuple):
    """A point has the accuracies after so many scored events. Its baselines are recent ones."""

    scored: int
    lifetime: float | None
    recent: float | None
    majority: float | None
    no_change: float | None


class LearningCurve:
    """A learning curve keeps points spread evenly from the start of the stream to its end."""

    def __init__(self, points: Iterable[Iterable[Any]] = ()) -> None:
        self.points = [CurvePoint(*point) for point in points]

    @property
    def step(self) -> int:
        """Say how many more scored events are worth another point."""
        return self.points[-1].scored // POINTS + 1 if self.points else 1

    def add(self, metrics: Mapping[str, Any]) -> None:
        """Add the point of a metrics record, in place of any that a restore has rolled back.

        A full curve drops the point whose neighbours are closest together.
        """
        scored, recent = metrics["scored"], metrics["recent"]
        baselines = recent["baselines"]
        points = [point for point in self.points if point.scored < scored]
        if scored:
            scores = recent["accuracy"], baselines["majority"], baselines["no_change"]
            points.append(CurvePoint(scored, metrics["accuracy"], *scores))
        if len(points) > POINTS:
            inner = range(1, len(points) - 1)
            del points[min(inner, key=lambda i: points[i + 1].scored - points[i - 1].scored)]
        self.points = points
