"""All that a service or a model file holds, decompressed, to be searched for what was erased."""

from pathlib import Path

from scripts.rig import Rig
from streamclf.persist import container
from streamclf.persist.journal import JournalEntry
from streamclf.persist.log_file import read_frames


def plain_bytes(data: bytes) -> bytes:
    """Open a model file, a snapshot or a journal entry. Anything else is given as it is."""
    if container.format_of(data):
        header, arrays = container.unpack(data)
        return repr(header).encode() + b"".join(array.tobytes() for array in arrays.values())
    return repr(JournalEntry.decode(data)).encode() if data.startswith(b"SCLJ") else data


def in_folder(folder: Path) -> bytes:
    files = [(path.suffix, path.read_bytes()) for path in folder.iterdir()]
    pieces = (read_frames(data)[0] if suffix == ".log" else [data] for suffix, data in files)
    return b"".join(plain_bytes(bytes(piece)) for file in pieces for piece in file)


def in_own_topics(rig: Rig) -> bytes:
    found, unfinished = [], {}
    for suffix in ("journal", "snapshots", "lessons", "commands", "inquiries"):
        for record in rig.messages(topic) if rig.exists(topic := f"{rig.name}-{suffix}") else ():
            place, value = (topic, record.partition()), record.value()
            unfinished.setdefault(place, []).append(value[1:])
            if not value.startswith(b"+"):
                found.append(plain_bytes(b"".join(unfinished.pop(place))))
    return b"".join(found)
