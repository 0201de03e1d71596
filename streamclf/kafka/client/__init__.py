"""The Kafka client, and the only package that imports aiokafka.

aiokafka provides connections, the group protocol and transactions. Fetching, the administration of
topics and the record batch format are done here, for speed and to avoid its defects.
"""

from aiokafka import TopicPartition

__all__ = ["TopicPartition"]
