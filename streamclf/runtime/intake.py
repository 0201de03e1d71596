"""A service answers every record, so it takes reshaped batches through the engine row for row."""

from collections.abc import Iterable, Iterator

from streamclf.engine import Engine
from streamclf.features import events
from streamclf.features.reshaper import Reshaped
from streamclf.records.envelopes.opened import NO_RECORD
from streamclf.results import Outcome


def process(engine: Engine, reshaped: Reshaped) -> Iterator[Outcome]:
    """Do what `Engine.process_lazily` does, and pass over the rows that hold no record."""
    encoded, rows = engine.prepare(reshaped.batch), _without_record(reshaped)
    if rows:
        encoded.events.head["kind"][rows], encoded.events.head["time_ms"][rows] = events.TICK, 0
    return _completed(engine.process_lazily(encoded), reshaped, rows)


def predict(engine: Engine, reshaped: Reshaped, explain: bool) -> Iterator[Outcome]:
    """Do the same for `Engine.predict_lazily`, in a live stream."""
    outcomes = engine.predict_lazily(reshaped.batch, explain, live=True)
    return _completed(outcomes, reshaped, _without_record(reshaped))


def _without_record(reshaped: Reshaped) -> list[int]:
    return [row for row, reason in reshaped.batch.errors.items() if reason == NO_RECORD]


def _completed(
    outcomes: Iterable[Outcome], reshaped: Reshaped, skipped: list[int]
) -> Iterator[Outcome]:
    for outcome in outcomes:
        outcome.kept = reshaped.kept
        yield outcome
    if skipped:
        yield Outcome(skipped=skipped)
