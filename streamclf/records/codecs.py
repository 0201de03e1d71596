"""The codecs, which turn the payloads of a topic or a journal entry into a batch.

A codec is one function, in a file of its own, and one line of `CODECS`. Most will parse a payload
into a dictionary and leave the rest to `decode.from_payloads`.
"""

from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name
from typing import Protocol

from streamclf.errors import UserError
from streamclf.records.batch import Batch


class Codec(Protocol):
    """A codec gives one record for each payload, and puts the unreadable ones in `Batch.errors`.

    A replayed journal must give the same batches, so a codec depends on its arguments alone.
    Whatever else it needs, such as a schema, has to be stored in the entry and passed to it.
    """

    def __call__(self, payloads: Sequence[bytes], /) -> Batch: ...


CODECS = {
    "json": "streamclf.records.decode:from_json",
}
"""Where each codec is, by the name that journals store. It is imported at its first use."""
_imported = cache(resolve_name)


def decode(codec: str, payloads: Sequence[bytes]) -> Batch:
    """Decode payloads with the codec of this name."""
    if codec not in CODECS:
        raise UserError(
            f"this release cannot read records in the format {codec!r}, "
            f"only {', '.join(CODECS)}; upgrade streamclf"
        )
    decoder: Codec = _imported(CODECS[codec])
    return decoder(payloads)
