"""Asks the model why it answered a plan's steps as it did, and shows values as they were given."""

from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np

from streamclf.engine.learner import Learner
from streamclf.engine.reverse_lookup import ReverseLookup
from streamclf.features.encoder import Encoded
from streamclf.jit import Floats, Ints, StructArray
from streamclf.models.base import PREDICT, Steps
from streamclf.models.explainable import Explainable, Predictions, Reasons
from streamclf.records.batch import Cells, field_key, values_of

AT_ONCE = 1024
"""So many explanations fit in the processor's cache until they are written."""

_MOST_WORK = 1 << 18  # It bounds the memory of explaining: see `_pieces`.
_MANY = 64  # From so many predictions on, reading all the recent ids beats searching for some.
_LONGEST_VALUE = 200  # In characters.


class Explainer:
    """It serves for one batch, and for as long as the learner learns nothing."""

    def __init__(self, learner: Learner, encoded: Encoded, events: int = 1) -> None:
        self._learner, self._encoded, self._events = learner, encoded, events

    @cached_property
    def _names(self) -> ReverseLookup:
        names = self._learner.names()
        if self._events >= _MANY:
            names.read_ids()
        return names

    def explain(self, steps: Steps, rows: Ints, proba: Floats | None = None) -> dict[int, Reasons]:
        """Explain the steps that predict, whose events are these `rows` of the batch.

        With `proba`, the steps have run and nothing was learned. Without it, they have yet to run.
        """
        asked = np.flatnonzero((steps.head["action"] & PREDICT > 0) & (rows >= 0))
        if not len(asked):
            return {}
        model, head, rows = self._learner.model, steps.head[asked], rows[asked]
        has_own_names = (head["first_token"] < head["last_token"]) | (head["tenant"] > 0)
        names = [
            self._names.about(self._encoded, row) if own else self._names
            for row, own in zip(rows.tolist(), has_own_names.tolist(), strict=True)
        ]
        explained: list[Reasons] = []
        if proba is not None and isinstance(model, Explainable):
            for piece in _pieces(head):
                own = steps._replace(head=head[piece])
                explained += model.explain_all(Predictions(own, proba[asked[piece]], names[piece]))
        else:
            explained += map(partial(model.explain, steps), asked.tolist(), names)
        if self._encoded.records is not None:
            _show_as_given(explained, rows, self._encoded.records)
        return dict(zip(asked.tolist(), explained, strict=True))


def drop_rivals(explanations: dict[int, Reasons], head: StructArray) -> None:
    """Where the engine has abstained, an explanation is for no class."""
    for step in np.flatnonzero(head["choice"] < 0).tolist() if explanations else ():
        for key in "for", "against":
            explanations.get(step, {}).pop(key, None)


def _pieces(head: StructArray) -> list[slice]:
    """Cut a run up. A value or a token may cost a score for each class, and a copy of the rest."""
    size = (1 + head["last"] - head["first"] + head["last_token"] - head["first_token"]).astype(int)
    work = (size * (8 * head["classes"] + np.minimum(size, 128))).cumsum() // _MOST_WORK
    cuts = np.flatnonzero(np.diff(work)) + 1
    return [slice(begin, end) for begin, end in pairwise([0, *cuts.tolist(), len(head)])]


def _show_as_given(explained: list[Reasons], rows: Ints, records: Cells) -> None:
    """A model knows a date as a number, a category by its first spelling, and a key not at all."""
    first, starts = int(rows.min()), records.starts[rows.min() : rows.max() + 2]
    own = Cells(starts - starts[0], records.cells[starts[0] : starts[-1]], records.text)
    with_strings = set(own.cells["key"][np.isnan(own.cells["number"])].tolist())
    has_strings = cache(lambda field: int(field_key(field)) in with_strings)
    given = cache(lambda field: dict(values_of(own, field)))
    for row, reasons in zip(rows.tolist(), explained, strict=True):
        for feature in reasons.get("features", ()):
            if feature.value is None or (with_strings and has_strings(feature.field)):
                value = given(feature.field).get(row - first, feature.value)
                feature.value = value[:_LONGEST_VALUE] if isinstance(value, str) else value
