"""To simulate late labels, each is taken off its event and follows as a feedback record."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamclf.config.stream import FieldsConfig
from streamclf.files.cells import column_cells, compact, find
from streamclf.files.chunk import Chunk, concatenate_chunks
from streamclf.jit import Bytes, Ints, StructArray, kernel
from streamclf.jit.hashing import SEED, digest
from streamclf.records.batch import CELL, Cells, as_bytes
from streamclf.records.labels import is_blank
from streamclf.records.named_cells import select_cells


def delayed(chunks: Iterable[Chunk], delay: int, fields: FieldsConfig) -> Iterator[Chunk]:
    """Send each label after `delay` more readable records, or else at the end."""
    pending: deque[tuple[Chunk, Ints]] = deque()  # Feedback, and the count at which each is due.
    passed = 0
    for chunk in chunks:
        clock = passed + np.cumsum(chunk.readable())
        passed = int(clock[-1])
        events, labels, rows = _split_off_labels(chunk, fields)
        if len(rows):
            pending.append((labels, clock[rows] + delay))
        parts, times = [events], [clock]
        while pending and pending[0][1][0] <= passed:
            labels, due = pending.popleft()
            count = int(np.searchsorted(due, passed, "right"))
            parts.append(labels.select(np.arange(count)))
            times.append(due[:count])
            if count < len(due):
                pending.appendleft((labels.select(np.arange(count, len(due))), due[count:]))
        yield concatenate_chunks(parts).select(np.argsort(np.concatenate(times), kind="stable"))
    for labels, _ in pending:
        yield labels


def _split_off_labels(chunk: Chunk, fields: FieldsConfig) -> tuple[Chunk, Chunk, Ints]:
    """Return the events without their labels, the feedback, and the row that each is for."""
    records = chunk.records
    ids, labels = find(records, fields.id), find(records, fields.label)
    # An id and a label alone are feedback already.
    about = [
        find(records, name) for name in dict.fromkeys([fields.labeller, fields.tenant]) if name
    ]
    parts = [find(records, name) for name in set(fields.id_parts) - {fields.id, fields.tenant}]
    extras = sum(cells >= 0 for cells in about + parts)
    is_event = (ids < 0) | (np.diff(records.starts) > 2 + extras)
    rows = np.flatnonzero((labels >= 0) & is_event & chunk.readable())
    rows = rows[~_are_blank(records.cells.take(labels[rows]), records.text)]
    wanted = np.ones(len(records.cells), bool)
    wanted[labels[rows]] = False
    origins = chunk.origins.take(rows)
    origins["feedback"] = chunk.origins["label_delayed"][rows] = True
    places = np.column_stack([ids, labels, *about])[rows]
    feedback = _feedback_records(records, places, origins["position"], fields)
    return (
        replace(chunk, records=select_cells(records, wanted)),
        replace(chunk, records=feedback, origins=origins, errors={}, documents=None, kept=None),
        rows,
    )


def _feedback_records(records: Cells, places: Ints, positions: Ints, fields: FieldsConfig) -> Cells:
    """Make a record of each row of `places`: the cells of an id, a label and whose they are.

    An event with no id is named by its position.
    """
    template, name = column_cells([fields.id], fields)
    template["name"] += len(records.text)
    template["name_end"] += len(records.text)
    cells, ids, present = records.cells.take(places), places[:, 0], places >= 0
    generated, present[:, 0] = cells[:, 0], True
    for part in CELL.names or ():
        generated[part][ids < 0] = positions[ids < 0] if part == "number" else template[part]
    text = np.concatenate([records.text, as_bytes(name)])
    starts = np.append(0, present.sum(axis=1).cumsum())
    return compact(Cells(starts, cells.take(np.flatnonzero(present)), text))


def _are_blank(labels: StructArray, text: Bytes) -> np.ndarray:
    """Say which label cells only spell that there is no label, as "N/A" does."""
    hashes = np.empty(len(labels), np.int64)
    _hash_texts(labels, text, hashes)
    distinct, first = np.unique(hashes, return_index=True)
    texts = (
        text[cell.begin : cell.end].tobytes().decode(errors="replace") for cell in labels[first]
    )
    blank = distinct[[is_blank(label.strip()) for label in texts]]
    return np.asarray(np.isin(hashes, blank) & np.isnan(labels["number"]))


@kernel
def _hash_texts(cells: StructArray, text: Bytes, hashes: Ints) -> None:
    for at in range(len(cells)):
        hashes[at] = digest(SEED, text, cells[at].begin, cells[at].end)
