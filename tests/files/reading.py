"""What a stream of files holds, in plain Python."""

import json
from dataclasses import dataclass, field

from streamclf.config.sources import validate
from streamclf.files.stream import Stream

STAMP = ("id", "_generated_id")


@dataclass
class Read:
    stamped: list[dict] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def records(self):
        """Without the ids that were generated."""
        return [
            {k: v for k, v in record.items() if k not in STAMP or STAMP[1] not in record}
            for record in self.stamped
        ]


def read(*paths, fields=None, files=None, **options):
    """Places are given without their folder, as "a.csv line 3"."""
    config, found = validate({"fields": fields or {}, "files": files or {}}), Read()
    for chunk in Stream(paths, config, note=found.notes.append, **options):
        for payload in chunk.payloads(config.fields):
            found.stamped.append(json.loads(payload.value))
            found.places.append(chunk.where(payload.row).rpartition("/")[2])
        for row, reason in chunk.errors.items():
            found.errors[chunk.where(row).rpartition("/")[2]] = reason
    return found
