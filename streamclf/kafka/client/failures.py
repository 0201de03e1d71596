"""The client's failures, sorted into those that may pass and those that the user must mend."""

from aiokafka import errors
from aiokafka.errors import KafkaError

from streamclf.errors import UserError
from streamclf.kafka.client.protocol import InvalidRecordError, UnsupportedCompressionTypeError

__all__ = [
    "ACCESS_ERRORS",
    "KafkaError",
    "OutOfRangeError",
    "OutageError",
    "TruncationError",
    "access_denied",
    "cause_of",
    "is_transient",
    "producer_error",
    "raise_for_code",
    "refusal_of",
]

ACCESS_ERRORS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)
_TOO_OLD = "the broker lacks a request that streamclf needs; use Kafka 2.8 or later"
_CURES: dict[type[BaseException], str] = {
    errors.MessageSizeTooLargeError: "raise the topic's max.message.bytes",
    errors.RecordListTooLargeError: "raise the topic's segment.bytes above its max.message.bytes",
    errors.InvalidTimestampError: (
        "set this machine's clock, or widen the topic's message.timestamp.before.max.ms and "
        "message.timestamp.after.max.ms"
    ),
    InvalidRecordError: "turn off the topic's validation of records; the broker's log has the rule",
    errors.CorruptRecordException: "a record batch is damaged; see the broker's log",
    errors.InvalidTransactionTimeout: "raise the broker's transaction.max.timeout.ms",
    errors.OffsetMetadataTooLargeError: "raise the broker's offset.metadata.max.bytes to 100",
    errors.InvalidCommitOffsetSizeError: "raise the max.message.bytes of topic __consumer_offsets",
    errors.InvalidTopicError: "choose another name for the topic",
    errors.PolicyViolationError: "ask the cluster's operators which policy forbids it",
    errors.UnsupportedForMessageFormatError: "raise the topic's message.format.version",
    UnsupportedCompressionTypeError: "set another compression.type on the topic",
    errors.UnsupportedVersionError: _TOO_OLD,
    errors.IncompatibleBrokerVersion: _TOO_OLD,
    NotImplementedError: _TOO_OLD,
}
"""The errors that the same request would draw for ever, each with what mends it."""


class OutageError(UserError):
    """Kafka was there, and then failed."""


class OutOfRangeError(Exception):
    """A partition no longer holds, or has never held, the offset to be read."""

    def __init__(self, topic: str, partition: int, offset: int) -> None:
        super().__init__(f"{topic}[{partition}] lacks offset {offset}")


class TruncationError(OutOfRangeError):
    """A partition has lost records that were read, from `offset` on."""

    def __str__(self) -> str:
        return f"{super().__str__()} as it was read, because the log was truncated"


def raise_for_code(code: int, subject: str) -> None:
    """Raise what a reply's error code stands for, unless it is 0."""
    if code:
        kind = errors.for_code(code)
        raise access_denied(kind(subject)) if kind in ACCESS_ERRORS else kind(subject)


def producer_error(code: int, subject: str | None) -> KafkaError:
    """Give what an error code stands for in a reply to a producer."""
    kind = errors.for_code(code)
    return errors.ProducerFenced() if kind is errors.InvalidProducerEpoch else kind(subject)


def access_denied(error: BaseException) -> UserError:
    """Explain one of `ACCESS_ERRORS`."""
    return UserError(f"Kafka denies access ({error}); docs/kafka.md lists the rights to grant")


def refusal_of(error: BaseException) -> UserError | None:
    """Give the cause and the cure of an error that waiting cannot mend, or None for any other."""
    if not isinstance(error, KafkaError):
        return None
    error = _unwrapped(error)
    if isinstance(error, ACCESS_ERRORS):
        return access_denied(error)
    cure = _CURES.get(type(error))
    return UserError(f"Kafka refuses a request ({error}); {cure}") if cure else None


def is_transient(error: Exception) -> bool:
    """Tell whether starting over with new connections may help."""
    from_kafka = isinstance(error, KafkaError | TimeoutError | ConnectionError | OutOfRangeError)
    return from_kafka and not refusal_of(error)


def cause_of(error: BaseException) -> str:
    """Describe a transient failure for the log."""
    error = _unwrapped(error)
    if isinstance(error, errors.ProducerFenced):
        return "another worker took the shard, or a transaction timed out"
    return "Kafka did not answer in time" if isinstance(error, TimeoutError) else str(error)


def _unwrapped(error: BaseException) -> BaseException:
    """Give the error that the client's background tasks report as "unexpected"."""
    return error.__cause__ if type(error) is KafkaError and error.__cause__ else error
