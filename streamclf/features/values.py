"""A record's cells to its features: the kind of each value, and the names to remember."""

import math

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features import events, glossary, roles, strings
from streamclf.features.events import Events
from streamclf.features.glossary import Glossary
from streamclf.features.scratch import (
    NESTED,
    NOT_A_NUMBER,
    TOO_LARGE,
    TOO_WIDE,
    Scratch,
    Vocabulary,
)
from streamclf.jit import Bytes, Struct, StructArray, inline, int64, routine
from streamclf.jit.hashing import mix
from streamclf.records.batch import Cells
from streamclf.records.numbers.digits import POINT, ROOM, read_number, write_number

_MOST_VOTES = 8
_PROSY = 4  # In a field with this many votes, a number is a text, such as the reply "645".


@inline
def bits(number: float) -> np.uint64:
    return np.float64(number + 0.0).view(np.uint64)


@routine
def _code(key: np.uint64, value_hash: np.uint64) -> float:
    return float(mix(key ^ mix(value_hash)) >> np.uint64(12))


@routine
def _read_string(
    text: Bytes, cell: Struct, role: int, wordy: int, seen: Struct
) -> tuple[np.uint64, float]:
    """A string's sort and value. The value is NaN if it is missing, infinite if it is refused."""
    begin, end = strings.trim(text, int64(cell.begin), int64(cell.end))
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


@routine
def _read_numbers(
    cells: StructArray, terms: StructArray, features: StructArray, slots: NDArray[np.uint16]
) -> int:
    """Take cells for as long as they are numbers in known fields; returns how many."""
    for index in range(np.uint64(len(cells))):
        key, number = cells[index].key, cells[index].number
        if not abs(number) <= limits.MAGNITUDE:
            return int64(index)
        slot = glossary.find(terms, key)
        term = terms[np.uint64(max(slot, 0))]
        if slot < 0 or not roles.INFERRED <= term.role <= roles.NUMERIC or term.wordy >= _PROSY:
            return int64(index)
        features[index].key, features[index].value = key & ~events.SORT, number
        slots[index] = slot
    return len(cells)


@inline
def read(
    records: Cells, row: int, words: Vocabulary, scratch: Scratch, out: Events
) -> tuple[int, int, int, bool]:
    """Write a record's features; returns its fault, its id and label cells, and its mark."""
    event, info, run, terms = out.head[row], scratch.rows[row], scratch.run[0], words.fields.terms
    id_cell, label_cell, marked, count = -1, -1, False, int64(event.first)
    following, last = records.starts[row], records.starts[row + 1]
    if last - following > limits.RECORD_FIELDS:
        return TOO_WIDE, id_cell, label_cell, marked
    run.plain = run.seen = 0
    while following < last:
        if not info.feedback:
            rest = records.cells[following:last]
            taken = _read_numbers(rest, terms, out.features[count:], scratch.plain[run.plain :])
            following, count, run.plain = following + taken, count + taken, run.plain + taken
            if following == last:
                break
        index, cell = following, records.cells[following]
        following += 1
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
        seen = scratch.seen[run.seen]
        seen.cell, seen.feature, seen.slot = index, count, slot
        seen.vote = seen.begin = seen.end = 0
        sort, value = events.NUMBER, cell.number
        wordy = terms[slot].wordy if slot >= 0 else 0
        if math.isnan(value) or (role >= roles.CATEGORICAL and cell.begin < cell.end):
            sort, value = _read_string(records.text, cell, role, wordy, seen)
            if math.isnan(value):
                continue
        if sort == events.NUMBER and role >= roles.CATEGORICAL:
            sort, value = events.CATEGORY, _code(cell.key, bits(value))
        elif sort == events.NUMBER and wordy >= _PROSY:
            # With no tokens, since a table's reader does not keep the spelling of a number.
            sort, value, seen.end, seen.vote = events.TEXT, 0.0, seen.begin, -1
        if abs(value) > limits.MAGNITUDE:
            info.cell = index
            return TOO_LARGE if sort == events.NUMBER else NOT_A_NUMBER, -1, -1, marked
        feature = out.features[np.uint64(count)]
        feature.key, feature.value = (cell.key & ~events.SORT) | sort, value
        count, run.seen = count + 1, run.seen + 1
    event.last = count
    return 0, id_cell, label_cell, marked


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
            end = write_number(spare, int64(0), cell.number)
            slot = glossary.enter(categories, code, spare, int64(0), end)
        categories.terms[slot].field = feature.key
    categories.terms[slot].uses += 1


@routine
def _enter_field(words: Vocabulary, text: Bytes, cell: Struct, rank: int) -> int:
    slot = glossary.find(words.fields.terms, cell.key)
    if slot < 0:
        slot = glossary.enter(words.fields, cell.key, text, int64(cell.name), int64(cell.name_end))
        words.fields.terms[slot].rank = rank
    words.fields.terms[slot].role = roles.resolve(words.declared, text, cell.name, cell.name_end)
    return slot


@inline
def note_names(records: Cells, row: int, words: Vocabulary, scratch: Scratch, out: Events) -> None:
    """Enter a good record's fields and categories in the glossaries."""
    run, text, terms = scratch.run[0], records.text, words.fields.terms
    for known in scratch.plain[: run.plain]:
        terms[known].uses += 1
    for seen in scratch.seen[: run.seen]:
        feature, cell, slot = out.features[seen.feature], records.cells[seen.cell], seen.slot
        if slot < 0 or terms[slot].key != cell.key or terms[slot].role == roles.UNRESOLVED:
            place = seen.cell - records.starts[row]
            rank = scratch.rows[row].position * limits.RECORD_FIELDS + place
            slot = _enter_field(words, text, cell, rank)
        term = terms[slot]
        term.uses += 1
        term.wordy = max(-_MOST_VOTES, min(_MOST_VOTES, term.wordy + seen.vote))
        if feature.key & events.SORT == events.CATEGORY:
            _note_category(words.categories, feature, text, cell, seen, out.text[-ROOM:])


@inline
def list_texts(records: Cells, row: int, words: Vocabulary, scratch: Scratch, out: Events) -> None:
    """Add a good record's texts to the spans that are to be tokenised."""
    run = scratch.run[0]
    for seen in scratch.seen[: run.seen]:
        if out.features[seen.feature].key & events.SORT == events.TEXT:
            cell, span = records.cells[seen.cell], scratch.spans[run.spans]
            role = roles.resolve(words.declared, records.text, cell.name, cell.name_end)
            span.key, span.begin, span.end, span.row = cell.key, seen.begin, seen.end, row
            span.mail = role == roles.MAIL
            run.spans += 1


@inline
def fingerprint(records: Cells, event: Struct, scratch: Scratch, out: Events) -> np.uint64:
    """The same in any order of fields, and whether a string was taken as a category or a text."""
    total = np.uint64(0)
    for feature in out.features[event.first : event.last]:
        if feature.key & events.SORT != events.TEXT:
            total += mix((feature.key | events.SORT) ^ mix(bits(feature.value)))
    for seen in scratch.seen[: scratch.run[0].seen]:
        if out.features[seen.feature].key & events.SORT == events.TEXT:
            key = records.cells[seen.cell].key
            code = _code(key, strings.folded_hash(records.text, seen.begin, seen.end))
            total += mix((key | events.SORT) ^ mix(bits(code)))
    return total
