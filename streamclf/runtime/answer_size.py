"""How large the answers to some events will be, told before any of them is computed.

A prediction names every class, so a small request can ask for gigabytes.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache

from streamclf import limits
from streamclf.config import Config
from streamclf.features.reshaper import Reshaper
from streamclf.records.ids import ids_of

FEW_RECORDS = 2000
"""The classes that so few records bring along cannot add much, and are not looked for."""
_RECORD_BYTES, _CLASS_BYTES = 80, 26
"""What a prediction takes without its classes, and what each takes beside its name."""


@lru_cache(maxsize=4)
def prediction_bytes(classes: tuple[str, ...]) -> int:
    """Give the size of one prediction record, roughly."""
    return _RECORD_BYTES + sum(len(name.encode()) + _CLASS_BYTES for name in classes)


def classes_after(
    payloads: Sequence[bytes], classes: Collection[str], config: Config
) -> tuple[str, ...]:
    """Give the classes that a model may have once it has learned these JSON records."""
    batch = Reshaper(config).from_json(payloads).batch
    labels = dict.fromkeys(ids_of(batch, config.fields.label))
    new = [x for x in labels if x and x not in classes and config.labels.allows(x)]
    return (*classes, *(label[: limits.LABEL_BYTES] for label in new))[: limits.CLASSES]
