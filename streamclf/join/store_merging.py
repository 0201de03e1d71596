"""Making one store of several shards', when their number changes or their model is exported."""

import numpy as np

from streamclf.jit import Ints, int64, kernel
from streamclf.jit.arrays import extend
from streamclf.join import packed_logits, sweeps
from streamclf.join import store as stores
from streamclf.join.states import ANY, FORWARDED, GONE, LEARNED
from streamclf.join.store import Store
from streamclf.models.base import ABSENT
from streamclf.models.stacker import Logits


def merged(parts: list[tuple[Store, Ints]], classes: int, budget: int) -> Store:
    """Join the entries of several stores in order of time. Each comes with its classes' slots."""
    lengths = [stores.lengths(part, stores.in_state(part, ANY)) for part, _ in parts]
    sizes, width = np.sum(lengths, axis=0).tolist(), parts[0][0].width
    empty = (stores.create(width, sweeps.first_sweep(budget)) for _ in range(2))
    joined, ordered = (stores.with_room(store, sizes, classes) for store in empty)
    for part, slots in parts:
        scratch = np.empty((2, max(classes, len(slots)), width), np.int16)
        _copy_renumbered(joined, part, slots, scratch, classes)
    entries = stores.filled(joined)
    sweeps.copy_entries(ordered, joined, np.lexsort((entries["serial"], entries["time_ms"])))
    return ordered


@kernel
def _copy_renumbered(
    target: Store, source: Store, slots: Ints, scratch: Logits, classes: int
) -> None:
    """Append all of `source`, whose class `c` is `slots[c]` here; the last slot is -1."""
    for entry in range(source.totals[0].entries):
        old = source.entries[entry]
        if old.state == GONE or old.state == FORWARDED:
            continue
        event = stores.load(source, entry)
        new = target.entries[stores.add(target, event, int64(0), int64(old.state), classes)]
        new.label, new.carried, new.choice = slots[old.label], slots[old.carried], slots[old.choice]
        new.verdict = slots[old.verdict] if old.verdict >= 0 else old.verdict
        new.serial, new.searching, new.band, new.probe = old.serial, 1, old.band, old.probe
        new.doubt, new.stands_for = old.doubt, old.stands_for
        for slot in range(classes):
            target.proba[new.proba + slot] = ABSENT
        before, after = scratch[0], scratch[1, :classes]
        rows = 0 if old.state == LEARNED else int64(old.classes)
        packed_logits.unpack(before, rows, source.logits[old.logits :])
        packed_logits.unpack(after, int64(0), source.logits)  # This zeroes it.
        for slot in range(old.classes):
            if slots[slot] >= 0:
                target.proba[new.proba + slots[slot]] = source.proba[old.proba + slot]
                extend(after[slots[slot]], int64(0), before[slot], int64(0), source.width)
        if old.state != LEARNED:
            packed_logits.pack(target.logits[new.logits :], after)
