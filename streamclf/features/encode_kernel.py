"""The kernel that turns cells into events.

It reads the whole of a record before it changes the dictionaries, so a bad one leaves no trace.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features import events, reverse_hashes, roles
from streamclf.features.derived import catalogue
from streamclf.features.events import Events
from streamclf.features.reverse_hashes import ReverseHashes
from streamclf.features.text.scanner import TEXT_SPAN
from streamclf.features.type_inference import (
    MAX_TEXT_VOTES,
    SURE_TEXT_VOTES,
    category_code,
    number_hash,
    read_string,
    string_hash,
)
from streamclf.jit import (
    Bytes,
    Ints,
    Struct,
    StructArray,
    inline,
    int64,
    kernel,
    routine,
    struct_dtype,
)
from streamclf.jit.arrays import extend
from streamclf.jit.dispatch import monomorphic
from streamclf.jit.hash_table import probe
from streamclf.jit.hashing import SEED, digest, mix
from streamclf.jit.prefetch import prefetch
from streamclf.records.batch import Cells, trim
from streamclf.records.ids import id_is_too_long, write_id
from streamclf.records.numbers.digits import ROOM, write_number, write_whole

# These are the faults that a record can have. Zero is none.
UNREADABLE = 1  # it was found before the kernel ran
TOO_LARGE = 2
NOT_A_NUMBER = 3
LONG_ID = 4
LONG_LABEL = 5
MISPLACED = 6
INCOMPLETE_FEEDBACK = 7
TOO_WIDE = 8

RECORD_STATUS = struct_dtype(
    position=np.int64,  # a generated id is sources[source:source_end], then this number
    source=np.int32,
    source_end=np.int32,
    faulty_cell=np.int32,  # the kernel sets this for the faults that have a field to name
    fault=np.int8,  # the kernel skips a record that has one, and sets it for one that is bad
    feedback=np.bool_,  # the record can only be feedback
)

ENCODER_RUN = struct_dtype(
    # The caller sets these.
    learn=np.bool_,  # the dictionaries are updated, and the events get fingerprints
    read_labels=np.bool_,
    anonymous=np.bool_,  # as in `Batch`
    distinct=np.bool_,  # as in `Batch`
    notes_times=np.bool_,  # each time in a record gives an `INSTANT`
    time_key=np.uint64,  # the key of `fields.time`
    # The kernel counts these: first for the batch, and then for the current record.
    spans=np.int64,
    labels=np.int64,
    faults=np.int64,
    instants=np.int64,
    quick=np.int64,
    inspected=np.int64,
    time_cell=np.int64,  # that of `fields.time`, or -1
)

INSPECTED_CELL = struct_dtype(
    cell=np.int64,  # its index in the batch's cells
    feature=np.int64,  # the index of the feature that it became
    begin=np.int64,  # its trimmed string, which is empty for a plain number
    end=np.int64,
    slot=np.int64,  # its field's slot in the dictionary, or -1
    vote=np.int64,  # what it adds to its field's `text_votes`
)

WRITTEN_INSTANT = struct_dtype(feature=np.int64, cell=np.int64)
"""A time that is a string, which Python is to read into its feature."""
MOST_INSTANTS = 4
"""No more of a record's times are noted."""
_DATE_BYTES, (_DASH, _ONE_DIGIT, _TWO_DIGIT) = len("2000-01-01"), b"-12"

_LABEL_SLOT = struct_dtype(
    hash=np.uint64,  # of a label as it is written; zero in a vacant slot
    label=np.int64,  # its index in `label_cells`
)
_LABEL_SLOTS = 1024
_MAX_INDEXED_LABELS = _LABEL_SLOTS * 3 // 4
"""Further labels are listed again each time that they occur, which costs only time."""
_NO_LABEL, _LABEL_TOO_LONG = -1, -2
_AHEAD = np.uint64(64)  # Cells have left the nearest caches, and are asked for so many early.


class Dictionaries(NamedTuple):
    """This is what the kernel knows of fields and categories from one batch to the next."""

    declared: StructArray  # of `roles.DECLARATION`
    fields: ReverseHashes
    categories: ReverseHashes


class EncoderBuffers(NamedTuple):
    """These are the kernel's inputs, outputs and scratch space, beside the cells and the events."""

    run: StructArray  # one `ENCODER_RUN`
    statuses: StructArray  # a `RECORD_STATUS` for each record
    sources: Bytes  # the beginnings of generated ids, end to end
    spans: StructArray  # a `TEXT_SPAN` for each text that is to be tokenised
    label_cells: Ints  # a cell for each way in which a label is written; events index this
    label_index: StructArray  # a hash table over `label_cells`
    instants: StructArray  # of `WRITTEN_INSTANT`
    # These describe the current record.
    quick_slots: NDArray[np.uint16]  # the fields that `_copy_numbers` took
    inspected: StructArray  # an `INSPECTED_CELL` for each of the other features


def new_buffers(records: int, cells: int) -> EncoderBuffers:
    """Make buffers for a batch of this size."""
    widest = min(cells, limits.RECORD_FIELDS)
    return EncoderBuffers(
        run=np.zeros(1, ENCODER_RUN),
        statuses=np.zeros(records, RECORD_STATUS),
        sources=np.empty(0, np.uint8),
        spans=np.empty(cells, TEXT_SPAN),
        label_cells=np.empty(records, np.int64),
        label_index=np.zeros(_LABEL_SLOTS, _LABEL_SLOT),
        instants=np.empty(records * MOST_INSTANTS, WRITTEN_INSTANT),
        quick_slots=np.zeros(widest, np.uint16),
        inspected=np.empty(widest, INSPECTED_CELL),
    )


@monomorphic
@kernel
def encode(records: Cells, known: Dictionaries, buffers: EncoderBuffers, out: Events) -> None:
    """Fill `out`, all but its tokens, and `buffers`. With `run.learn`, update `known` as well."""
    used, run = out.used[0], buffers.run[0]
    used.head, used.features, used.text = len(buffers.statuses), 0, 0
    run.spans = run.labels = run.faults = run.instants = 0
    for row in range(len(buffers.statuses)):
        event, status = out.head[row], buffers.statuses[row]
        event.first = event.last = used.features
        event.id = event.id_end = used.text
        event.first_token = event.last_token = 0
        event.kind, event.label = events.BAD, -1
        status.fault = status.fault or _encode_record(records, row, known, buffers, out)
        run.faults += status.fault != 0
        used.features = event.last


@inline
def _encode_record(
    records: Cells, row: int, known: Dictionaries, buffers: EncoderBuffers, out: Events
) -> int:
    """Fill one event, and return its fault."""
    event, status, run = out.head[row], buffers.statuses[row], buffers.run[0]
    fault, id_cell, label_cell, flagged = _read_cells(records, row, known, buffers, out)
    if fault:
        return fault
    if id_cell >= 0 and id_is_too_long(records.text, records.cells[id_cell]):
        return LONG_ID
    has_id = _append_id(records, id_cell, status, buffers.sources, out)
    event.id_end = out.used[0].text
    event.key = mix(digest(SEED, out.text, event.id, event.id_end))
    if label_cell >= 0 and run.read_labels:
        event.label = _intern_label(records, label_cell, buffers)
    if event.label == _LABEL_TOO_LONG:
        return LONG_LABEL

    labelled, named = event.label >= 0, has_id and not flagged
    if status.feedback and not (has_id and labelled):
        return INCOMPLETE_FEEDBACK
    is_bare = status.feedback or (named and not run.quick + run.inspected)  # Tags do not count.
    if is_bare and labelled:
        event.kind, event.last = events.FEEDBACK, event.first
    elif named and not run.distinct:
        event.kind = events.NAMED
    else:
        event.kind = events.ANONYMOUS if run.anonymous and labelled else events.GENERATED
    event.fleeting = event.kind == events.GENERATED and (run.anonymous or labelled)

    _append_spans(records, row, known, buffers, out)
    if run.learn:
        _count_names(records, row, known, buffers, out)
        event.fingerprint = _code_texts(records, buffers, out)
        if event.kind != events.ANONYMOUS:
            event.fingerprint += _hash_values(out.features[event.first : event.last])
    if run.notes_times and not is_bare:  # An id and a time alone make no event.
        _append_instants(records, event, buffers, out)
    return 0


@inline
def _read_cells(
    records: Cells, row: int, known: Dictionaries, buffers: EncoderBuffers, out: Events
) -> tuple[int, int, int, bool]:
    """Write a record's features.

    Return its fault, the cells of its id and its label or -1, and whether its id is flagged as
    generated.
    """
    event, status, run = out.head[row], buffers.statuses[row], buffers.run[0]
    terms, text = known.fields.terms, records.text
    id_cell, label_cell, flagged, count = -1, -1, False, int64(event.first)
    following, last = records.starts[row], records.starts[row + 1]
    if last - following > limits.RECORD_FIELDS:
        return TOO_WIDE, id_cell, label_cell, flagged
    run.quick, run.inspected, run.time_cell = 0, 0, -1
    while following < last:
        if not status.feedback:
            rest, slots = records.cells[following:last], buffers.quick_slots[run.quick :]
            copied = _copy_numbers(rest, terms, out.features[count:], slots)
            following, count, run.quick = following + copied, count + copied, run.quick + copied
            if following == last:
                break
        index, cell = following, records.cells[following]
        following += 1
        slot = reverse_hashes.find(terms, cell.key)
        if slot >= 0:
            role, votes = int64(terms[np.uint64(slot)].role), int64(terms[slot].text_votes)
        else:
            role, votes = roles.resolve(known.declared, text, cell.name, cell.name_end)[0], int64(0)
        if role >= roles.IGNORED:
            if role == roles.MISPLACED:
                status.faulty_cell = index
                return MISPLACED, id_cell, label_cell, flagged
            id_cell = index if role == roles.ID else id_cell
            label_cell = index if role == roles.LABEL else label_cell
            run.time_cell = index if cell.key == run.time_key else run.time_cell
            flagged |= role == roles.GENERATED_FLAG
            if role == roles.IGNORED and run.learn:
                _write_tag(out.features[count], text, cell)
                count += 1
            continue
        if status.feedback:
            continue
        inspected = buffers.inspected[run.inspected]
        inspected.cell, inspected.feature, inspected.slot = index, count, slot
        value_type, value = _read_value(text, cell, role, votes, inspected)
        if math.isnan(value):
            continue
        if abs(value) > limits.MAGNITUDE:
            status.faulty_cell = index
            return TOO_LARGE if value_type == events.NUMBER else NOT_A_NUMBER, -1, -1, flagged
        feature = out.features[np.uint64(count)]
        feature.key, feature.value = (cell.key & ~events.TYPE_BITS) | value_type, value
        count, run.inspected = count + 1, run.inspected + 1
    event.last = count
    return 0, id_cell, label_cell, flagged


@routine
def _write_tag(tag: Struct, text: Bytes, cell: Struct) -> None:
    begin, end = trim(text, int64(cell.begin), int64(cell.end))
    hashed = string_hash(text, begin, end) if begin < end else number_hash(cell.number)
    tag.key, tag.value = events.TAG, category_code(cell.key, hashed)


@routine
def _copy_numbers(
    cells: StructArray, terms: StructArray, features: StructArray, slots: NDArray[np.uint16]
) -> int:
    """Copy cells for as long as they are numbers in known fields, and return how many were.

    This is the fast path, which takes nearly every cell of a numeric table.
    """
    for index in range(np.uint64(len(cells))):
        key, number = cells[index].key, cells[index].number
        prefetch(cells, index + _AHEAD)
        if not abs(number) <= limits.MAGNITUDE:
            return int64(index)
        if terms[slots[index]].key != key:  # Most records have the fields of the one before.
            slot = reverse_hashes.find(terms, key)
            if slot < 0:
                return int64(index)
            slots[index] = slot
        term = terms[slots[index]]
        if term.role > roles.NUMERIC or term.text_votes >= SURE_TEXT_VOTES:
            return int64(index)
        features[index].key, features[index].value = key & ~events.TYPE_BITS, number
    return len(cells)


@inline
def _read_value(
    text: Bytes, cell: Struct, role: int, votes: int, inspected: Struct
) -> tuple[np.uint64, float]:
    """Give a cell's type and value as `read_string` does, and set its string and its vote."""
    inspected.vote = inspected.begin = inspected.end = 0
    value_type, value = events.NUMBER, cell.number
    if math.isnan(value) or (role >= roles.CATEGORICAL and cell.begin < cell.end):
        begin, end = trim(text, int64(cell.begin), int64(cell.end))
        inspected.begin, inspected.end = begin, end
        value_type, value, inspected.vote = read_string(text, begin, end, cell.key, role, votes)
    if value_type != events.NUMBER or math.isnan(value):
        return value_type, value
    if role >= roles.CATEGORICAL:
        return events.CATEGORY, category_code(cell.key, number_hash(value))
    if votes >= SURE_TEXT_VOTES:
        # The text has no tokens, since a table's reader does not keep the digits of a number.
        inspected.end, inspected.vote = inspected.begin, -1
        return events.TEXT, category_code(cell.key, number_hash(value))
    return value_type, value


@inline
def _append_id(records: Cells, id_cell: int, status: Struct, sources: Bytes, out: Events) -> bool:
    """Write the record's id, or else a generated one, and tell whether it had its own."""
    used = out.used[0]
    start = used.text
    if id_cell >= 0:
        used.text = write_id(out.text, start, records.text, records.cells[id_cell])
    if used.text > start:
        return True
    at = extend(out.text, start, sources, status.source, status.source_end)
    used.text = write_whole(out.text, at, np.uint64(status.position), False, int64(0))
    return False


@inline
def _intern_label(records: Cells, label_cell: int, buffers: EncoderBuffers) -> int:
    """Give a label's index in `label_cells`, so that Python reads each label once a batch."""
    cell, run, index = records.cells[label_cell], buffers.run[0], buffers.label_index
    begin, end = trim(records.text, int64(cell.begin), int64(cell.end))
    if end - begin > limits.LABEL_BYTES:
        return _LABEL_TOO_LONG
    if begin == end and math.isnan(cell.number):
        return _NO_LABEL
    hashed = mix(digest(SEED ^ number_hash(cell.number), records.text, begin, end)) | np.uint64(1)
    home = (hashed >> np.uint64(32)) % np.uint64(_LABEL_SLOTS)
    slot = index[probe(index["hash"], index["hash"], hashed, home)]
    if slot.hash:
        return int(slot.label)
    if run.labels < _MAX_INDEXED_LABELS:
        slot.hash, slot.label = hashed, run.labels
    buffers.label_cells[run.labels] = label_cell
    run.labels += 1
    return int(run.labels) - 1


@inline
def _append_spans(
    records: Cells, row: int, known: Dictionaries, buffers: EncoderBuffers, out: Events
) -> None:
    """Add a good record's texts to those that are to be tokenised."""
    run = buffers.run[0]
    for inspected in buffers.inspected[: run.inspected]:
        if out.features[inspected.feature].key & events.TYPE_BITS == events.TEXT:
            cell, span = records.cells[inspected.cell], buffers.spans[run.spans]
            span.key, span.begin, span.end = cell.key, inspected.begin, inspected.end
            span.kind = roles.resolve(known.declared, records.text, cell.name, cell.name_end)[1]
            span.row, span.headers = row, False
            run.spans += 1


@inline
def _append_instants(records: Cells, event: Struct, buffers: EncoderBuffers, out: Events) -> None:
    """Note a good record's `fields.time`, and each of its categories that begins as a date does."""
    run, text = buffers.run[0], records.text
    stop = min(event.last + MOST_INSTANTS, event.first + limits.RECORD_FIELDS)
    for at in range(-1 if run.time_cell >= 0 else 0, run.inspected):
        index = run.time_cell if at < 0 else buffers.inspected[at].cell
        if at >= 0:
            begin, end = buffers.inspected[at].begin, buffers.inspected[at].end
            if end - begin < _DATE_BYTES or text[begin + 4] != _DASH or text[begin + 7] != _DASH:
                continue
            if not _ONE_DIGIT <= text[begin] <= _TWO_DIGIT:
                continue
        if event.last < stop:
            cell, feature = records.cells[index], out.features[event.last]
            feature.key, feature.value = catalogue.instant_key(cell.key), cell.number
            if not abs(cell.number) <= limits.MAGNITUDE:
                written, run.instants = buffers.instants[run.instants], run.instants + 1
                written.feature, written.cell = event.last, index
            event.last += 1


@inline
def _count_names(
    records: Cells, row: int, known: Dictionaries, buffers: EncoderBuffers, out: Events
) -> None:
    """Count a good record's fields and categories in the dictionaries, and add the new ones."""
    run, text, terms = buffers.run[0], records.text, known.fields.terms
    for quick_slot in buffers.quick_slots[: run.quick]:
        terms[quick_slot].uses += 1
    for inspected in buffers.inspected[: run.inspected]:
        feature, cell = out.features[inspected.feature], records.cells[inspected.cell]
        slot = inspected.slot
        if slot < 0 or terms[slot].key != cell.key:  # An earlier cell may have evicted it.
            place = inspected.cell - records.starts[row]
            slot = _field_slot(known, text, cell, buffers.statuses[row].position, place)
        term = terms[slot]
        term.uses += 1
        votes = term.text_votes + inspected.vote
        term.text_votes = max(-MAX_TEXT_VOTES, min(MAX_TEXT_VOTES, votes))
        if feature.key & events.TYPE_BITS == events.CATEGORY:
            _count_category(known.categories, feature, text, cell, inspected, out.text[-ROOM:])


@routine
def _field_slot(known: Dictionaries, text: Bytes, cell: Struct, position: int, place: int) -> int:
    """Give the slot of a cell's field, which is added to the dictionary if it is not there."""
    slot = reverse_hashes.find(known.fields.terms, cell.key)
    if slot < 0:
        begin, end = int64(cell.name), int64(cell.name_end)
        slot = reverse_hashes.insert(known.fields, cell.key, text, begin, end)
        term = known.fields.terms[slot]
        term.position, term.place = position, place
        term.role = roles.resolve(known.declared, text, cell.name, cell.name_end)[0]
    return slot


@routine
def _count_category(
    categories: ReverseHashes,
    feature: Struct,
    text: Bytes,
    cell: Struct,
    inspected: Struct,
    digits: Bytes,
) -> None:
    """Count a category. A new one that is a plain number is spelled in `digits` on its way in."""
    code = np.uint64(feature.value)
    slot = reverse_hashes.find(categories.terms, code)
    if slot < 0:
        if inspected.begin < inspected.end:
            slot = reverse_hashes.insert(categories, code, text, inspected.begin, inspected.end)
        else:
            end = write_number(digits, int64(0), cell.number)
            slot = reverse_hashes.insert(categories, code, digits, int64(0), end)
        categories.terms[slot].field = feature.key
    categories.terms[slot].uses += 1


@inline
def _hash_values(features: StructArray) -> np.uint64:
    """Give the numbers' and categories' part of the fingerprint, which tells a re-send.

    The fingerprint is the same in any order of fields, and whether a string was a category or a
    text.
    """
    total = np.uint64(0)
    for feature in features:
        if feature.key & events.TYPE_BITS != events.TEXT:
            total += mix((feature.key | events.TYPE_BITS) ^ mix(number_hash(feature.value)))
    return total


@inline
def _code_texts(records: Cells, buffers: EncoderBuffers, out: Events) -> np.uint64:
    """Give each text a code, by which edits and erasure know it; return the fingerprint's rest."""
    total = np.uint64(0)
    for inspected in buffers.inspected[: buffers.run[0].inspected]:
        text = out.features[inspected.feature]
        if text.key & events.TYPE_BITS == events.TEXT:
            key = records.cells[inspected.cell].key
            hashed = string_hash(records.text, inspected.begin, inspected.end)
            code = category_code(key, hashed)
            text.value = text.value or code
            total += mix((key | events.TYPE_BITS) ^ mix(number_hash(code)))
    return total


@kernel
def resolve_roles(known: Dictionaries) -> None:
    """Give each field of a restored dictionary the role that it has under these settings."""
    for slot in range(len(known.fields.terms)):
        term = known.fields.terms[slot]
        if term.uses:
            term.role = roles.resolve(known.declared, known.fields.names[slot], 0, term.length)[0]
