"""The states of an entry in the join's store. `transitions` moves entries between them.

An entry is an event:

    event ─────────────► WAITING ──── label, or the default one when due ────┐
                            │  └── due, and nobody saw it ─► CENSORED ─ label ┤
                            │ label, with `labels.default`                   ▼
    labelled event ────►  HELD ────── due ──────────────────────────────► LEARNED ◄─┐ correction
                                                                           ▲   └────┘
    labelled event, without `labels.default` ──────────────────────────────┘

or a label whose event is not here:

    label ─────────────►  EARLY ───── every shard has given up ─────────► UNMATCHED
                            ▲ the same id, from this shard's own input
    forwarded label ───► FORWARDED

Any entry becomes GONE when it is evicted for room, when a new event takes its id, or, for a label,
when its event comes. An evicted HELD or EARLY entry is UNMATCHED first, so that its label is
reported. Each state is one bit, so that a set of them is a mask.
"""

GONE = 0
"""The entry is a gap, which the next compaction closes."""
WAITING = 1
"""The event has been predicted, and has no label."""
HELD = 2
"""The event has a label, which is learned once the event is as old as `labels.after`."""
LEARNED = 4
"""The event is in the model. It is kept to recognise re-sends and to take corrections."""
CENSORED = 64
"""The event got no default label, since it was hidden (see `exposure`). It can get any other."""
EARLY = 8
"""The label came before its event. This shard reports it if the event never comes."""
FORWARDED = 16
"""The label came to another shard, which lacks its event and reports it if all do."""
UNMATCHED = 32
"""The label has given up on its event, and is about to be reported."""

PENDING = WAITING | HELD
CLOSED = LEARNED | CENSORED
ANY_EVENT = PENDING | CLOSED
ANY_LABEL = EARLY | FORWARDED
ANY = ANY_EVENT | ANY_LABEL | UNMATCHED

BY_NAME = {
    "gone": GONE,
    "waiting": WAITING,
    "held": HELD,
    "learned": LEARNED,
    "censored": CENSORED,
    "early": EARLY,
    "forwarded": FORWARDED,
    "unmatched": UNMATCHED,
}
"""The names under which states are saved."""
