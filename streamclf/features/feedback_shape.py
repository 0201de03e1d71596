"""Feedback in its own shape, such as a chargeback, becomes an id and a label."""

import numpy as np

from streamclf.config import Config
from streamclf.records.batch import Batch, Cells
from streamclf.records.composite_ids import composite_ids
from streamclf.records.ids import ids_of
from streamclf.records.named_cells import (
    Mask,
    cells_in,
    named,
    rows_with,
    select_cells,
    with_strings,
)

_ANSWERED_ID = "id"
"""A prediction names its event in this field, whatever the event's own are called."""


class FeedbackShape:
    """It applies `labels.id` and `labels.value`. Plain feedback is understood beside them."""

    def __init__(self, config: Config) -> None:
        self._fields = fields = config.fields
        self.id_parts, self._value = config.labels.id_parts, config.labels.value
        self._about = [name for name in vars(fields).values() if isinstance(name, str)]
        """The id, the label, and the fields that say when, by whom and for whom it was given."""
        self._id_is_a_field = not any(part.startswith("@") for part in fields.id_parts)
        self._marks_feedback = bool(set(self.id_parts) - set(fields.id_parts)) and not any(
            part.startswith("@") for part in self.id_parts
        )
        """Whether having `labels.id` can tell feedback from an event."""
        indirect = len(fields.id_parts) > 1 or not self._id_is_a_field
        self._aliases = [_ANSWERED_ID] if indirect else []
        self.is_needed = bool(self.id_parts or self._value or indirect)

    def errors(self, records: Cells, rows: list[int]) -> dict[int, str]:
        """Name `labels.id` for those of the rows made plain that lacked it."""
        if not (rows and self.id_parts):
            return {}
        has_id = rows_with(records, named(records, [self._fields.id])).tolist()
        reason = f"feedback needs {' and '.join(map(repr, self.id_parts))} (labels.id)"
        return {row: reason for row in rows if not has_id[row]}

    def event_ids(self, records: Cells) -> list[str | None] | None:
        """Give each record's `labels.id`, if that is set."""
        return composite_ids(records, self.id_parts) if self.id_parts else None

    def made_plain(
        self, records: Cells, event_ids: list[str | None] | None, feedback: Mask | None, mixed: bool
    ) -> tuple[Cells, list[int]]:
        """Give the records with their feedback made plain, and the rows that were changed.

        `feedback` marks the rows that came as such. Elsewhere a record is feedback if it has
        `labels.id` and no id of its own or, in `mixed` input, another one.
        """
        came_as_feedback = feedback is not None and feedback.any()
        if not self.is_needed or not (came_as_feedback or self._marks_feedback):
            return records, []
        own = np.array(ids_of(Batch(records), self._fields.id), object)
        meant = own if event_ids is None else np.array(event_ids, object)
        rows = np.zeros(len(own), np.bool_) if feedback is None else feedback.copy()
        if self._marks_feedback:
            has_own = own.astype(np.bool_)
            rows |= meant.astype(np.bool_) & np.where(
                has_own, mixed & (own != meant), self._id_is_a_field
            )
        if not rows.any():
            return records, []
        labelled = np.array(ids_of(Batch(records), self._fields.label), object).astype(np.bool_)
        # Only plain feedback falls back on the usual id, since a chargeback has one of its own.
        usual = named(records, [*self._about, *self._fields.id_parts, *self._aliases])
        plain = labelled & ~rows_with(records, ~usual)
        for name in [self._fields.id, *self._aliases]:
            unnamed = plain & ~meant.astype(np.bool_)
            meant = np.where(unnamed, np.array(ids_of(Batch(records), name), object), meant)
        about = named(records, set(self._about) - {self._fields.id})
        records = select_cells(records, about | ~cells_in(records, rows))
        ids = [name if row else None for name, row in zip(meant, rows.tolist(), strict=True)]
        records = with_strings(records, self._fields.id, ids)
        labels = [self._value if lacks else None for lacks in (rows & ~labelled).tolist()]
        return with_strings(records, self._fields.label, labels), np.flatnonzero(rows).tolist()
