"""The kernel that turns cells into events.

A record is read first and noted in the glossaries only then, so a bad one leaves no trace.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.features import events, glossary, roles, strings
from streamclf.features.events import Events
from streamclf.features.glossary import Glossary
from streamclf.hashing import SEED, digest, mix
from streamclf.kernels import Bytes, Ints, Struct, Table, inline, kernel, layout, routine, wide
from streamclf.records.batch import Cells
from streamclf.records.digits import POINT, ROOM, read_number, write_number, write_whole

ROW = layout(
    position=np.int64,  # a generated id is origins[origin:origin_end], then this number
    origin=np.int32,
    origin_end=np.int32,
    cell=np.int32,  # out: the cell at fault
    fault=np.int8,  # in and out
    feedback=np.bool_,
)
UNREADABLE, TOO_LARGE, NOT_A_NUMBER, LONG_ID, LONG_LABEL, NESTED, INCOMPLETE, TOO_WIDE = range(1, 9)

SEEN = layout(cell=np.int64, begin=np.int64, end=np.int64, slot=np.int64, vote=np.int64)
"""What `_read` found out about one feature, for `_note`."""

RUN = layout(
    spans=np.int64,
    labels=np.int64,
    faults=np.int64,
    anonymous=np.bool_,
    distinct=np.bool_,
    labelled=np.bool_,  # the label field is read
    learn=np.bool_,
)

SPELLING = layout(hash=np.uint64, index=np.int64)
SPELLING_SLOTS = 1024
_MOST_VOTES = 8


class Vocabulary(NamedTuple):
    declared: Table
    fields: Glossary
    categories: Glossary


class Scratch(NamedTuple):
    """The side inputs and outputs of one batch."""

    run: Table
    rows: Table
    origins: Bytes
    spans: Table
    label_cells: Ints  # one cell for each spelling of a label; an event's label indexes this
    spellings: Table
    seen: Struct


@inline
def _bits(number: float) -> np.uint64:
    return np.float64(number + 0.0).view(np.uint64)


@routine
def _code(key: np.uint64, value_hash: np.uint64) -> float:
    return float(mix(key ^ mix(value_hash)) >> np.uint64(12))


@routine
def _read_string(
    text: Bytes, cell: Struct, role: int, wordy: int, seen: Struct
) -> tuple[np.uint64, float]:
    """A string's sort and value. The value is NaN if it is missing, infinite if it is refused."""
    begin, end = strings.trim(text, wide(cell.begin), wide(cell.end))
    seen.begin, seen.end = begin, end
    if begin == end:
        return events.NUMBER, math.nan
    if role == roles.TEXT or role == roles.MAIL:
        return events.TEXT, 0.0
    number = read_number(text, begin, end, role != roles.NUMERIC, POINT)
    if not math.isnan(number):
        return events.NUMBER, number
    if role != roles.CATEGORICAL and strings.is_missing(text, begin, end):
        return events.NUMBER, math.nan
    if role == roles.NUMERIC:
        return events.CATEGORY, math.inf
    if role == roles.INFERRED:
        wordiness = strings.wordiness(text, begin, end)
        seen.vote = -1 if wordiness == strings.SHORT else 1
        if wordiness == strings.PROSE or wordy + wordiness > 0:
            return events.TEXT, 0.0
    return events.CATEGORY, _code(cell.key, strings.folded_hash(text, begin, end))


@inline
def _read(
    records: Cells, row: int, words: Vocabulary, scratch: Scratch, out: Events
) -> tuple[int, int, int, bool]:
    """Write a record's features; returns its fault, its id and label cells, and its mark."""
    event, info, terms = out.head[row], scratch.rows[row], words.fields.terms
    id_cell, label_cell, marked, count = -1, -1, False, wide(event.first)
    if records.starts[row + 1] - records.starts[row] > limits.RECORD_FIELDS:
        return TOO_WIDE, id_cell, label_cell, marked
    for index in range(records.starts[row], records.starts[row + 1]):
        cell = records.cells[np.uint64(index)]
        slot = glossary.find(terms, cell.key)
        role = terms[np.uint64(slot)].role if slot >= 0 else roles.UNRESOLVED
        if role == roles.UNRESOLVED:
            role = roles.resolve(words.declared, records.text, cell.name, cell.name_end)
        if role >= roles.IGNORED:
            if role == roles.NESTED:
                info.cell = index
                return NESTED, id_cell, label_cell, marked
            id_cell = index if role == roles.ID else id_cell
            label_cell = index if role == roles.LABEL else label_cell
            marked |= role == roles.MARK
            continue
        if info.feedback:
            continue
        seen = scratch.seen[np.uint64(count - event.first)]
        seen.cell, seen.slot, seen.vote, seen.begin, seen.end = index, slot, 0, 0, 0
        sort, value = events.NUMBER, cell.number
        if math.isnan(value) or (role >= roles.CATEGORICAL and cell.begin < cell.end):
            wordy = terms[slot].wordy if slot >= 0 else 0
            sort, value = _read_string(records.text, cell, role, wordy, seen)
            if math.isnan(value):
                continue
        if sort == events.NUMBER and role >= roles.CATEGORICAL:
            sort, value = events.CATEGORY, _code(cell.key, _bits(value))
        if abs(value) > limits.MAGNITUDE:
            info.cell = index
            return TOO_LARGE if sort == events.NUMBER else NOT_A_NUMBER, -1, -1, marked
        feature = out.features[np.uint64(count)]
        feature.key, feature.value = (cell.key & ~events.SORT) | sort, value
        count += 1
    event.last = count
    return 0, id_cell, label_cell, marked


@inline
def _identify(records: Cells, id_cell: int, info: Struct, origins: Bytes, out: Events) -> int:
    """Write an event's id after the last one; returns 1 if it is its own, 0, or -1 if too long."""
    start, own = out.used[0].text, 0
    if id_cell >= 0:
        cell = records.cells[id_cell]
        begin, end = strings.trim(records.text, wide(cell.begin), wide(cell.end))
        if end - begin > limits.ID_BYTES or (begin == end and abs(cell.number) >= 1e19):
            return -1
        if begin < end:
            out.used[0].text, own = events.extend(out.text, start, records.text, begin, end), 1
        elif not math.isnan(cell.number):
            out.used[0].text, own = write_number(out.text, start, cell.number), 1
    if not own:
        at = events.extend(out.text, start, origins, info.origin, info.origin_end)
        out.used[0].text = write_whole(out.text, at, np.uint64(info.position), False, wide(0))
    return own


@inline
def _spelling(records: Cells, label_cell: int, scratch: Scratch) -> int:
    """The index of a label's spelling in this batch; -1 if it is blank, -2 if it is too long."""
    cell, run = records.cells[label_cell], scratch.run[0]
    begin, end = strings.trim(records.text, wide(cell.begin), wide(cell.end))
    if end - begin > limits.LABEL_BYTES:
        return -2
    if begin == end and math.isnan(cell.number):
        return -1
    hashed = mix(digest(SEED ^ _bits(cell.number), records.text, begin, end)) | np.uint64(1)
    slot = wide(hashed >> np.uint64(32)) % SPELLING_SLOTS
    while scratch.spellings[slot].hash:
        if scratch.spellings[slot].hash == hashed:
            return int(scratch.spellings[slot].index)
        slot = (slot + 1) % SPELLING_SLOTS
    if run.labels < SPELLING_SLOTS * 3 // 4:
        scratch.spellings[slot].hash, scratch.spellings[slot].index = hashed, run.labels
    scratch.label_cells[run.labels] = label_cell
    run.labels += 1
    return int(run.labels) - 1


@routine
def _note_category(
    categories: Glossary, feature: Struct, text: Bytes, cell: Struct, seen: Struct, spare: Bytes
) -> None:
    code = np.uint64(feature.value)
    slot = glossary.find(categories.terms, code)
    if slot < 0:
        if seen.begin < seen.end:
            slot = glossary.enter(categories, code, text, seen.begin, seen.end)
        else:
            end = write_number(spare, wide(0), cell.number)
            slot = glossary.enter(categories, code, spare, wide(0), end)
        categories.terms[slot].field = feature.key
    categories.terms[slot].uses += 1


@inline
def _note(records: Cells, row: int, words: Vocabulary, scratch: Scratch, out: Events) -> None:
    """Fingerprint a good record, list its texts, and enter its names in the glossaries."""
    event, run, text, terms = out.head[row], scratch.run[0], records.text, words.fields.terms
    fingerprint = np.uint64(0)
    for index in range(event.first, event.last):
        feature, seen = out.features[index], scratch.seen[np.uint64(index - event.first)]
        cell, sort = records.cells[np.uint64(seen.cell)], feature.key & events.SORT
        value = feature.value
        if sort == events.TEXT:
            span = scratch.spans[run.spans]
            span.key, span.begin, span.end, span.row = cell.key, seen.begin, seen.end, row
            span.mail = roles.resolve(words.declared, text, cell.name, cell.name_end) == roles.MAIL
            run.spans += 1
            if event.kind != events.ANONYMOUS:
                value = _code(cell.key, strings.folded_hash(text, seen.begin, seen.end))
        if event.kind != events.ANONYMOUS:
            fingerprint += mix(cell.key ^ mix(_bits(value)))
        if not run.learn:
            continue
        slot = seen.slot
        if slot < 0 or terms[np.uint64(slot)].key != cell.key or not terms[np.uint64(slot)].role:
            rank = scratch.rows[row].position * limits.RECORD_FIELDS + (index - event.first)
            slot = _enter_field(words, text, cell, rank)
        term = terms[np.uint64(slot)]
        term.uses += 1
        if seen.vote:
            term.wordy = max(-_MOST_VOTES, min(_MOST_VOTES, term.wordy + seen.vote))
        if sort == events.CATEGORY:
            _note_category(words.categories, feature, text, cell, seen, out.text[-ROOM:])
    event.fingerprint = fingerprint


@routine
def _enter_field(words: Vocabulary, text: Bytes, cell: Struct, rank: int) -> int:
    slot = glossary.find(words.fields.terms, cell.key)
    if slot < 0:
        slot = glossary.enter(words.fields, cell.key, text, wide(cell.name), wide(cell.name_end))
        words.fields.terms[slot].rank = rank
    words.fields.terms[slot].role = roles.resolve(words.declared, text, cell.name, cell.name_end)
    return slot


@inline
def _encode_row(records: Cells, row: int, words: Vocabulary, scratch: Scratch, out: Events) -> int:
    """Fill one event; returns its fault."""
    event, info, run = out.head[row], scratch.rows[row], scratch.run[0]
    fault, id_cell, label_cell, marked = _read(records, row, words, scratch, out)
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
    _note(records, row, words, scratch, out)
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
