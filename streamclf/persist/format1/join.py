"""Format 1 of the label join: its "memory" of events, and the "lessons" between shards."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.persist.format1.arrays import Arrays, structs, under
from streamclf.persist.state import State

_EVENT_FIELDS = [
    *[("key", "<u8"), ("fingerprint", "<u8"), ("time_ms", "<i8"), ("serial", "<i8")],
    *[(name, "<u4") for name in ("first", "last", "first_token", "last_token", "id", "id_end")],
    *[("label", "<i4"), ("proba", "<u4"), ("memo", "<u4")],
    *[(name, "<i2") for name in ("classes", "previous", "choice", "verdict", "lookers")],
    *[("kind", "u1"), ("fleeting", "?")],
]
_EVENT = np.dtype(_EVENT_FIELDS, align=True)
_FEATURE = np.dtype([("key", "<u8"), ("value", "<f8")])
_HEAD = ("key", "fingerprint", "time_ms", "first", "last", "first_token", "last_token", "id",
         "id_end", "label", "fleeting")  # fmt: skip
_NAMED = 1  # The kind of an event that is not refused.

_STATES = ("gone", "waiting", "held", "learned", "early", "forwarded", "unmatched")
_FIRST_LESSON_KIND = 5
_TEXT_MEMBERS = ("prior", "counts", "hard", "linear", "hard_headers", "linear_headers", "similar",
                 "copy")  # fmt: skip
_MEMO_COLUMNS = [
    *(f"text_{name}" for name in _TEXT_MEMBERS),
    *(f"knn_{reach}_{vote}" for reach in (32, 192, 1024, "all") for vote in ("near", "wide")),
    *("bayes_lasting", "bayes_fading", "network", "additive", "linear"),
    *("fields", "text", "prior"),
]


def migrate_join(facts: dict[str, Any], arrays: Arrays) -> State:
    counts = {name: [n] for name, n in facts["counts"].items() if name not in ("waiting", "early")}
    clock = structs(
        now_ms=[facts["now_ms"]], in_step=[facts["taken"]], since_label=[facts["quiet"]]
    )
    memory = under("memory", arrays)
    parts = {"store": _migrate_store(memory)} if memory else {}
    return State(arrays={"clock": clock, "counts": structs(**counts)}, parts=parts)


def _migrate_store(memory: Arrays) -> State:
    old, marks = memory["events.head"], memory["marks"][0]
    width = int(marks["memo_width"])
    is_event = old["classes"] > 0  # A label has no prediction, and held zeros in its place.
    logits = _masked(memory["memo"], width)
    layouts, keys, numbers = _layouts(old, memory["events.features"]["key"])
    entries = structs(
        **{name: old[name] for name in ("key", "fingerprint", "time_ms", "label")},
        **{name: old[name] for name in ("first", "first_token", "id")},
        token_count=old["last_token"] - old["first_token"],
        id_length=old["id_end"] - old["id"],
        layout=numbers,
        serial=old["serial"],
        proba=old["proba"],
        logits=old["memo"] // max(width, 1) * logits.shape[1],
        classes=old["classes"],
        choice=np.where(is_event, old["choice"], -1),
        verdict=np.where(is_event, old["verdict"], np.minimum(old["verdict"], -1)),
        carried=old["previous"],
        searching=old["lookers"],
        state=old["kind"],
    )
    return State(
        parameters={
            "logit_names": _MEMO_COLUMNS if width else [],
            "states": {name: number for number, name in enumerate(_STATES)},
        },
        facts={"fleeting_bytes": int(marks["fleeting"])}
        | {name: int(marks[name]) for name in ("sweep_at", "next_due", "next_early")},
        arrays={
            "entries": entries,
            "layouts": layouts,
            "keys": keys,
            "values": np.ascontiguousarray(memory["events.features"]["value"]),
            **{name: memory[f"events.{name}"] for name in ("tokens", "text")},
            "proba": memory["proba"],
            "logits": logits.ravel(),
        },
    )


def _masked(memo: NDArray[Any], width: int) -> NDArray[Any]:
    """Give a row for each class of each event, with a mask of them all before each 16 logits."""
    firsts = np.arange(0, width, 16)
    masks = ((1 << np.minimum(width - firsts, 16)) - 1).astype(np.int16)
    return np.insert(memo.reshape(len(memo) // max(width, 1), width), firsts, masks, axis=1)


def _layouts(old: NDArray[Any], keys: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Give the events' distinct layouts, their keys, and the number of each event's layout."""
    data, width = keys.tobytes(), keys.itemsize
    found: dict[tuple[bytes, bool], int] = {}
    numbers = [
        found.setdefault((data[first * width : last * width], fleeting), len(found))
        for first, last, fleeting in old[["first", "last", "fleeting"]].tolist()
    ]
    founders = np.unique(numbers, return_index=True)[1]
    lengths = np.array([len(own) // width for own, _ in found], np.int64)
    layouts = structs(
        first=lengths.cumsum() - lengths,
        last=lengths.cumsum(),
        founder=founders,
        fleeting=old["fleeting"][founders],
        kind=np.full(len(found), _NAMED),
    )
    shared = np.frombuffer(bytearray().join(own for own, _ in found), keys.dtype)
    return layouts, shared, np.array(numbers, np.int64)


def migrate_messages(data: bytes) -> tuple[list[str], State]:
    """Give the classes and the arrays of one shard's lessons."""
    shape = tuple[list[str], tuple[bytearray, bytearray, bytearray, bytearray]]
    classes, (head, features, tokens, text) = msgspec.msgpack.decode(data[2:], type=shape)
    old = np.frombuffer(head, _EVENT)
    arrays = {
        "head": _head(old),
        "features": np.frombuffer(features, _FEATURE),
        "tokens": np.frombuffer(tokens, np.uint32),
        "text": np.frombuffer(text, np.uint8),
        "about": structs(subject=old["kind"] - _FIRST_LESSON_KIND + 1, previous=old["previous"]),
    }
    return classes, State(arrays=arrays)


def _head(old: NDArray[Any]) -> NDArray[Any]:
    return structs(**{name: old[name] for name in _HEAD}, kind=np.full(len(old), _NAMED))
