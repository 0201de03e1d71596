"""The client's failures, sorted into those that may pass and those that the user must mend."""

from aiokafka import errors
from aiokafka.errors import KafkaError

from streamclf.errors import UserError

__all__ = [
    "ACCESS_ERRORS",
    "KafkaError",
    "OutOfRangeError",
    "OutageError",
    "access_denied",
    "cause_of",
    "is_transient",
    "raise_for_code",
]

ACCESS_ERRORS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)


class OutageError(UserError):
    """Kafka was there, and then failed."""


class OutOfRangeError(Exception):
    """A partition no longer holds, or has never held, the offset to be read."""

    def __init__(self, topic: str, partition: int, offset: int) -> None:
        super().__init__(f"{topic}[{partition}] lacks offset {offset}")


def raise_for_code(code: int, subject: str) -> None:
    """Raise what a reply's error code stands for, unless it is 0."""
    if code:
        kind = errors.for_code(code)
        raise access_denied(kind(subject)) if kind in ACCESS_ERRORS else kind(subject)


def access_denied(error: Exception) -> UserError:
    """Explain one of `ACCESS_ERRORS`."""
    return UserError(f"Kafka denies access ({error}); docs/kafka.md lists the rights to grant")


def is_transient(error: Exception) -> bool:
    """Tell whether starting over with new connections may help."""
    from_kafka = isinstance(error, KafkaError | TimeoutError | OutOfRangeError)
    return from_kafka and not isinstance(error, ACCESS_ERRORS)


def cause_of(error: Exception) -> str:
    """Describe a transient failure for the log."""
    if isinstance(error, errors.ProducerFenced):
        return "another worker took the shard, or a transaction timed out"
    return "Kafka did not answer in time" if isinstance(error, TimeoutError) else str(error)
