"""Batches of cells to events: validation, the kind of each value, and tokens."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.config.stream import FieldsConfig
from streamclf.features import encoding, events, glossary, roles, strings, text
from streamclf.features import scratch as faults
from streamclf.features.events import Events
from streamclf.features.scratch import ROW, RUN, SEEN, SPELLING, SPELLING_SLOTS, Scratch, Vocabulary
from streamclf.features.times import read_times
from streamclf.jit import StructArray
from streamclf.jit.arrays import adopt, named
from streamclf.persist.state import State
from streamclf.records.batch import Batch, Cells, as_bytes
from streamclf.records.labels import is_blank, spell_number
from streamclf.records.numbers.digits import ROOM

_INCOMPLETE = "feedback needs both {id!r} and {label!r}"
REASONS = {
    faults.TOO_LARGE: f"{{field!r}} is beyond ±{limits.MAGNITUDE:g}",
    faults.NOT_A_NUMBER: "{field!r} is in fields.numeric but is not a number",
    faults.LONG_ID: f"the id is longer than {limits.ID_BYTES} bytes, or too large a number",
    faults.LONG_LABEL: f"the label is longer than {limits.LABEL_BYTES} bytes",
    faults.NESTED: "{field!r} is inside the id or the label, which must be single values",
    faults.INCOMPLETE: _INCOMPLETE,
    faults.TOO_WIDE: f"more than {limits.RECORD_FIELDS} fields",
}


@dataclass
class Encoded:
    """One event for each record of a batch."""

    events: Events
    labels: list[str]
    """What the events' `label` and `previous` stand for."""
    errors: dict[int, str]
    records: Cells | None = None
    spans: StructArray | None = None
    anonymous: bool = False
    """No event needs to be remembered."""

    def refuse(self, row: int, reason: str) -> None:
        self.events.head[row].kind, self.errors[row] = events.BAD, reason


class Encoder:
    def __init__(self, fields: FieldsConfig, rich_tokens: bool) -> None:
        self._fields = fields
        self.rich_tokens = rich_tokens
        self.words = Vocabulary(
            roles.declare(fields),
            glossary.create(limits.NAME_BYTES),
            glossary.create(strings.CATEGORY_BYTES),
        )
        self._plain = np.empty(limits.RECORD_FIELDS, np.uint16)
        self._seen = np.empty(limits.RECORD_FIELDS, SEEN)

    def encode(self, batch: Batch, taken: int, learn: bool) -> Encoded:
        """`taken` records came before this batch. Unless `learn`, labels are not read."""
        records, errors = batch.records, dict(batch.errors)
        scratch = self.scratch(len(batch), int(records.starts[-1]))
        scratch = _describe_rows(batch, taken, scratch)
        scratch.run[0] = (0, 0, 0, 0, 0, batch.anonymous, batch.distinct, learn, learn)
        longest_source = max(len(source.encode()) for source in batch.sources)
        id_bytes = len(batch) * max(limits.ID_BYTES, longest_source + ROOM)
        out = events.allocate(len(batch), len(scratch.spans), 0, id_bytes + ROOM)
        if batch.times_ms is not None:
            out.head["time_ms"] = batch.times_ms
        if self._fields.time and learn:
            errors = read_times(batch, self._fields.time, out.head["time_ms"]) | errors
        if errors:
            scratch.rows["fault"][list(errors)] = faults.UNREADABLE

        encoding.encode(records, self.words, scratch, out)

        span_count, label_count, faulty, *_ = scratch.run[0].item()
        for row in np.flatnonzero(scratch.rows["fault"]).tolist() if faulty else ():
            errors.setdefault(row, self.reason(records, scratch.rows[row]))
        cells = records.cells[scratch.label_cells[:label_count]].tolist()
        labels = [_label(records, number, begin, end) for _, number, _, _, begin, end in cells]
        spans = scratch.spans[:span_count]
        encoded = Encoded(self.tokenised(records, spans, out), labels, errors, records, spans)
        if any(map(is_blank, labels)):
            self._drop_blank_labels(encoded)
        if batch.anonymous:
            kinds = out.head["kind"]
            encoded.anonymous = bool(((kinds == events.ANONYMOUS) | (kinds == events.BAD)).all())
        return encoded

    def scratch(self, rows: int, cells: int) -> Scratch:
        return Scratch(
            run=np.zeros(1, RUN),
            rows=np.zeros(rows, ROW),
            origins=np.empty(0, np.uint8),
            spans=np.empty(cells, text.SPAN),
            label_cells=np.empty(rows, np.int64),
            spellings=np.zeros(SPELLING_SLOTS, SPELLING),
            plain=self._plain,
            seen=self._seen,
        )

    def tokenised(self, records: Cells, spans: StructArray, out: Events) -> Events:
        if not len(spans):
            return out
        starts, tokens = text.tokenise(records.text, spans, len(out.head), self.rich_tokens)
        out.head["first_token"], out.head["last_token"] = starts[:-1], starts[1:]
        out.used["tokens"] = starts[-1]
        return out._replace(tokens=tokens)

    def fields(self) -> dict[str, bool]:
        """Give each field read so far, in order of appearance, and whether it usually is a text."""
        known = self.words.fields
        used = np.flatnonzero(known.terms["uses"])
        slots = used[known.terms["rank"][used].argsort(kind="stable")].tolist()
        return {glossary.name_at(known, slot): self.holds_text(slot) for slot in slots}

    def holds_text(self, slot: int) -> bool:
        """Whether a field of the glossary is declared as text, or has lately held it."""
        term = self.words.fields.terms[slot]
        name = glossary.name_at(self.words.fields, slot)
        return term.wordy > 0 or name in self._fields.text + self._fields.mail or name[-2:] == "[]"

    def reason(self, records: Cells, row: Any) -> str:
        template, field = REASONS.get(row.fault, ""), ""
        if "{field" in template:
            cell = records.cells[row.cell]
            field = records.text[cell.name : cell.name_end].tobytes().decode(errors="replace")
        return template.format(field=field, id=self._fields.id, label=self._fields.label)

    def _drop_blank_labels(self, encoded: Encoded) -> None:
        head = encoded.events.head
        blank = np.isin(head["label"], [i for i, x in enumerate(encoded.labels) if is_blank(x)])
        head["label"][blank] = -1
        head["kind"][blank & (head["kind"] == events.ANONYMOUS)] = events.GENERATED
        for row in np.flatnonzero(blank & (head["kind"] == events.FEEDBACK)).tolist():
            encoded.refuse(row, _INCOMPLETE.format(id=self._fields.id, label=self._fields.label))

    def state(self) -> State:
        """Only the slots in use, which keeps a small model's file small."""
        state: dict[str, NDArray[Any]] = {"fields.declared": self.words.declared}
        for name in ("fields", "categories"):
            terms, names = getattr(self.words, name)
            slots = np.flatnonzero(terms["uses"])
            state |= named(name, glossary.Glossary(terms[slots], names[slots]))
            state[f"{name}.slots"] = slots
        return State(arrays=state)

    def restore(self, saved: State) -> None:
        state = saved.arrays
        for name in ("fields", "categories"):
            terms, names = getattr(self.words, name)
            slots = state[f"{name}.slots"]
            like = glossary.Glossary(terms[slots], names[slots])
            terms[slots], names[slots] = adopt(name, like, state)
        if state["fields.declared"].tobytes() != self.words.declared.tobytes():
            self.words.fields.terms["role"][state["fields.slots"]] = roles.UNRESOLVED


def _describe_rows(batch: Batch, taken: int, scratch: Scratch) -> Scratch:
    rows = scratch.rows
    given = batch.positions
    rows["position"] = np.arange(taken + 1, taken + 1 + len(batch)) if given is None else given
    if batch.feedback is not None:
        rows["feedback"] = batch.feedback
    if not any(batch.sources):
        return scratch
    origins = [source.encode() for source in batch.sources]
    bounds = np.cumsum([0, *map(len, origins)])
    source = 0 if batch.source is None else batch.source
    rows["origin"], rows["origin_end"] = bounds[:-1][source], bounds[1:][source]
    return scratch._replace(origins=as_bytes(b"".join(origins)))


def _label(records: Cells, number: float, begin: int, end: int) -> str:
    spelling = records.text[begin:end].tobytes().decode(errors="replace").strip()
    return spelling or spell_number(number)
