"""A filter speaks of spam and ham, whatever its model calls the two classes."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from streamclf.errors import UserError
from streamclf.records.labels import canonical


class ExitStatus(IntEnum):
    """These are Bogofilter's exit statuses, so that recipes written for it carry over."""

    SPAM = 0
    HAM = 1
    UNSURE = 2
    ERROR = 3


class MailVerdict(NamedTuple):
    status: ExitStatus
    probability: float
    """That of spam."""

    def __str__(self) -> str:
        return f"{self.status.name.lower()}, probability={self.probability:.4f}"


def read_verdict(record: dict[str, Any], positive: str) -> MailVerdict:
    """Read a prediction record, whose name for spam is `positive`."""
    if record["prediction"] is None:
        return MailVerdict(ExitStatus.UNSURE, 0.5)
    proba = {canonical(name): share for name, share in record["proba"].items()}
    positive = canonical(positive)
    if "verdict" not in record or positive not in proba:
        raise UserError(
            f"a filter needs two classes, one of them {positive!r}, and this model has "
            f"{', '.join(list(record['proba'])[:5])}; set verdicts.positive to its name for spam"
        )
    statuses = {positive: ExitStatus.SPAM, "unsure": ExitStatus.UNSURE}
    status = statuses.get(canonical(record["verdict"]), ExitStatus.HAM)
    return MailVerdict(status, proba[positive])


def ham_names(classes: Sequence[str], positive: str) -> list[str]:
    """Give what a model calls the mail that is not spam, or is to call it."""
    return [name for name in classes if canonical(name) != canonical(positive)] or ["ham"]


def check_label(label: str, classes: Sequence[str], positive: str) -> None:
    """Refuse a mistyped label, which would become a third class."""
    allowed = set(map(canonical, [positive, *ham_names(classes, positive)]))
    if canonical(label) not in allowed:
        raise UserError(f"cannot learn {label!r}; write --learn {' or '.join(sorted(allowed))}")
