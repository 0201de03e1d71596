"""What a stream of files holds, in plain Python."""

import json
from dataclasses import dataclass, field

from streamclf.config.sources import validate
from streamclf.files.file_stream import FileStream

STAMP = ("id", "_generated_id")


@dataclass
class Read:
    stamped: list[dict] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def records(self):
        """Give the records without the ids that were generated."""
        return [
            {k: v for k, v in record.items() if k not in STAMP or STAMP[1] not in record}
            for record in self.stamped
        ]


def read(*paths, fields=None, files=None, **options):
    """Read files to the end. Places are given without their folder, as "a.csv line 3"."""
    config, found = validate({"fields": fields or {}, "files": files or {}}), Read()
    for chunk in FileStream(paths, config, warn=found.warnings.append, **options):
        for payload in chunk.payloads(config.fields):
            found.stamped.append(json.loads(payload.value))
            found.places.append(chunk.where(payload.row).rpartition("/")[2])
        for row, reason in chunk.errors.items():
            found.errors[chunk.where(row).rpartition("/")[2]] = reason
    return found
