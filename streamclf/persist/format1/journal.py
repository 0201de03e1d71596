"""Format 1 of a journal entry, and of what a Kafka shard stores and sends beside its engine.

Each function takes decoded MessagePack or JSON and gives the fields of format 2, by name. Format 1
left out a field that had its default value, and so may format 2.
"""

from typing import Any

STOP_SIGN = {"taken": {}, "lessons": [b"\xff\xff"]}
"""The fields that make a worker of format 1 stop at a shard update of any later format.

Such a worker calls an update without "taken" damage, and skips every field that it does not know,
replicated examples included. Given "lessons" that it cannot read, it commits nothing more, and
exits with the advice to run one release on every worker.
"""

_ENTRY_COLUMNS = (
    "sequence",
    "data",
    "lengths",
    "times_ms",
    "feedback",
    "positions",
    "source",
    "sources",
    "replication",
)
_UPDATE_NAMES = {
    "shard": "shard",
    "sequence": "sequence",
    "taken": "consumed",
    "lessons": "replication",
    "tally": "scores",
    "metrics_due": "metrics_due",
    "backlog_ms": "watermark_ms",
}
_PROGRESS_NAMES = ("journal_id", "seeded", "sequence", "journal_offset", "offsets", "topic_ids")


def migrate_entry(stored: list[Any]) -> dict[str, Any]:
    """Convert a journal entry, whose last item is a Kafka shard's step, or else is empty."""
    *columns, step = stored
    extra = {name: step[name] for name in ("offsets", "topic_ids") if name in step}
    if "letters" in step:
        extra["updates"] = [migrate_shard_update(letter) for letter in step["letters"]]
    return dict(zip(_ENTRY_COLUMNS, columns, strict=True)) | {
        "revision": 1,
        "codec": "json",
        "settings": step.get("settings"),
        "extra": extra,
    }


def migrate_progress(progress: dict[str, Any]) -> dict[str, Any]:
    """Convert the progress in a Kafka snapshot or an export."""
    peers = {shard: migrate_shard_update(letter) for shard, letter in progress["peers"].items()}
    return {name: progress[name] for name in _PROGRESS_NAMES} | {"peers": peers}


def migrate_shard_update(letter: dict[str, Any]) -> dict[str, Any]:
    """Convert a message of the lessons topic."""
    return {new: letter[old] for old, new in _UPDATE_NAMES.items() if old in letter}
