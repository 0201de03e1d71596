"""The course of a stream's scores, thinned to what a chart can show."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

POINTS = 400


class Point(NamedTuple):
    """Accuracies after so many scored events: over the stream's life, and then recent ones."""

    scored: int
    lifetime: float | None
    recent: float | None
    majority: float | None
    no_change: float | None


class History:
    """At most `POINTS` points, spread evenly from the start of the stream to the latest."""

    def __init__(self, points: Iterable[Iterable[Any]] = ()) -> None:
        self.points = [Point(*point) for point in points]

    @property
    def step(self) -> int:
        """How many more scored events are worth another point."""
        return self.points[-1].scored // POINTS + 1 if self.points else 1

    def add(self, metrics: Mapping[str, Any]) -> None:
        """Note a metrics record. It replaces any that a restore has rolled back."""
        scored, recent = metrics["scored"], metrics["recent"]
        baselines = recent["baselines"]
        points = [point for point in self.points if point.scored < scored]
        if scored:
            scores = recent["accuracy"], baselines["majority"], baselines["no_change"]
            points.append(Point(scored, metrics["accuracy"], *scores))
        if len(points) > POINTS:
            inner = range(1, len(points) - 1)
            del points[min(inner, key=lambda i: points[i + 1].scored - points[i - 1].scored)]
        self.points = points
