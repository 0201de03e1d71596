"""A prediction in SpamAssassin's terms: a score, the name of a rule, a report and headers."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

from streamclf.config.verdicts import VerdictsConfig
from streamclf.mail.headers import split, with_headers
from streamclf.mail.spam_labels import ExitStatus, read_verdict

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
"""Every filter calls a mail with this line spam, so that an installation can be tested."""

_REQUIRED = 5.0
_RANGES = {ExitStatus.HAM: (-10, 0), ExitStatus.UNSURE: (0.1, 4.9), ExitStatus.SPAM: (5, 30)}
_LEAST_PROBABILITY = 1e-12
_HEADER_END = re.compile(rb"\n\r?\n")


@dataclass(frozen=True)
class Markup:
    score: float
    rule: str
    description: str

    @classmethod
    def of(cls, prediction: dict[str, Any], verdicts: VerdictsConfig) -> Self:
        """Scale the log odds so that `verdicts.below` scores 0, and `verdicts.above` 5.

        The verdict has the last word, so a model that is too young to be sure never reaches 5.
        """
        verdict = read_verdict(prediction, verdicts.positive)
        odds, low, high = map(_logit, (verdict.probability, verdicts.below, verdicts.above))
        least, most = _RANGES[verdict.status]
        score = min(max(_REQUIRED * (odds - low) / (high - low), least), most)
        return cls(round(score, 1) + 0.0, f"STREAMCLF_{verdict.status.name}", str(verdict))

    @classmethod
    def of_test_mail(cls) -> Self:
        return cls(1000.0, "GTUBE", "the generic test for unsolicited bulk email")

    @property
    def is_spam(self) -> bool:
        return self.score >= _REQUIRED

    @property
    def summary(self) -> str:
        """The value of the response's `Spam` header."""
        return f"{self.is_spam} ; {self.score:.1f} / {_REQUIRED}"

    @property
    def report(self) -> bytes:
        return (
            f"Content analysis details:   ({self.score:.1f} points, {_REQUIRED} required)\n\n"
            f" pts rule name              description\n---- {'-' * 22} {'-' * 50}\n"
            f"{self.score:4.1f} {self.rule:22} {self.description}\n"
        ).encode()

    def applied_to(self, message: bytes) -> bytes:
        """Give the message with our `X-Spam` headers in place of any that it came with."""
        status = f"score={self.score:.1f} required={_REQUIRED} tests={self.rule}"
        headers = {
            "X-Spam-Checker-Version": "streamclf",
            **({"X-Spam-Flag": "YES"} if self.is_spam else {}),
            "X-Spam-Level": "*" * min(int(self.score), 50),
            "X-Spam-Status": f"{'Yes' if self.is_spam else 'No'}, {status}",
        }
        return with_headers(message, headers, replacing="X-Spam")


def header_section(message: bytes) -> bytes:
    """Give a message up to its first blank line, where `spamc` joins the body on again."""
    end = _HEADER_END.search(message, len(split(message)[0]))
    return message[: end.end()] if end else message


def _logit(probability: float) -> float:
    spam, ham = (max(p, _LEAST_PROBABILITY) for p in (probability, 1 - probability))
    return math.log(spam / ham)
