"""The kernel that turns cells into events.

A record is read first and noted in the glossaries only then, so a bad one leaves no trace.
"""

import math

import numpy as np

from streamclf import limits
from streamclf.features import events, strings, values
from streamclf.features.events import Events
from streamclf.features.scratch import (
    INCOMPLETE,
    LONG_ID,
    LONG_LABEL,
    SPELLING_SLOTS,
    Scratch,
    Vocabulary,
)
from streamclf.jit import Bytes, Struct, inline, int64, kernel
from streamclf.jit.arrays import extend
from streamclf.jit.hashing import SEED, digest, mix
from streamclf.records.batch import Cells
from streamclf.records.ids import id_is_too_long, write_id
from streamclf.records.numbers.digits import write_whole


@inline
def _identify(records: Cells, id_cell: int, info: Struct, origins: Bytes, out: Events) -> int:
    """Write an event's id after the last one; returns 1 if it is its own, 0, or -1 if too long."""
    start, own = out.used[0].text, 0
    if id_cell >= 0:
        cell = records.cells[id_cell]
        if id_is_too_long(records.text, cell):
            return -1
        out.used[0].text = write_id(out.text, start, records.text, cell)
        own = int64(out.used[0].text > start)
    if not own:
        at = extend(out.text, start, origins, info.origin, info.origin_end)
        out.used[0].text = write_whole(out.text, at, np.uint64(info.position), False, int64(0))
    return own


@inline
def _spelling(records: Cells, label_cell: int, scratch: Scratch) -> int:
    """The index of a label's spelling in this batch; -1 if it is blank, -2 if it is too long."""
    cell, run = records.cells[label_cell], scratch.run[0]
    begin, end = strings.trim(records.text, int64(cell.begin), int64(cell.end))
    if end - begin > limits.LABEL_BYTES:
        return -2
    if begin == end and math.isnan(cell.number):
        return -1
    hashed = mix(digest(SEED ^ values.bits(cell.number), records.text, begin, end)) | np.uint64(1)
    slot = int64(hashed >> np.uint64(32)) % SPELLING_SLOTS
    while scratch.spellings[slot].hash:
        if scratch.spellings[slot].hash == hashed:
            return int(scratch.spellings[slot].index)
        slot = (slot + 1) % SPELLING_SLOTS
    if run.labels < SPELLING_SLOTS * 3 // 4:
        scratch.spellings[slot].hash, scratch.spellings[slot].index = hashed, run.labels
    scratch.label_cells[run.labels] = label_cell
    run.labels += 1
    return int(run.labels) - 1


@inline
def _encode_row(records: Cells, row: int, words: Vocabulary, scratch: Scratch, out: Events) -> int:
    """Fill one event; returns its fault."""
    event, info, run = out.head[row], scratch.rows[row], scratch.run[0]
    fault, id_cell, label_cell, marked = values.read(records, row, words, scratch, out)
    if fault:
        return fault
    own = _identify(records, id_cell, info, scratch.origins, out)
    if own < 0:
        return LONG_ID
    event.id_end = out.used[0].text
    event.key = mix(digest(SEED, out.text, event.id, event.id_end))
    if label_cell >= 0 and run.labelled:
        event.label = _spelling(records, label_cell, scratch)
    if event.label < -1:
        return LONG_LABEL
    if info.feedback and not (own and event.label >= 0):
        return INCOMPLETE
    if info.feedback or (own and not marked and event.label >= 0 and event.first == event.last):
        event.kind = events.FEEDBACK
    elif own and not marked and not run.distinct:
        event.kind = events.NAMED
    else:
        event.kind = events.ANONYMOUS if run.anonymous and event.label >= 0 else events.GENERATED
    event.fleeting = event.kind == events.GENERATED and (run.anonymous or event.label >= 0)
    values.list_texts(records, row, words, scratch, out)
    if run.learn:
        values.note_names(records, row, words, scratch, out)
        if event.kind != events.ANONYMOUS:
            event.fingerprint = values.fingerprint(records, event, scratch, out)
    return 0


@kernel
def encode(records: Cells, words: Vocabulary, scratch: Scratch, out: Events) -> None:
    """Fill `out`, all but its tokens, and `scratch`. With `run.learn`, also updates `words`."""
    used = out.used[0]
    used.head, used.features, used.text = len(scratch.rows), 0, 0
    run = scratch.run[0]
    run.spans = run.labels = run.faults = 0
    for row in range(len(scratch.rows)):
        event, info = out.head[row], scratch.rows[row]
        event.first = event.last = used.features
        event.id = event.id_end = used.text
        event.first_token = event.last_token = 0
        event.kind, event.label, event.previous = events.BAD, -1, -1
        info.fault = info.fault or _encode_row(records, row, words, scratch, out)
        run.faults += info.fault != 0
        used.features = event.last
