"""The exactly-once Kafka service.

A `worker` runs each `shard` that its consumer group gives it. A shard's owner restores its state
from the `changelog` and runs a `stream_task`, where the commit order stands. Only `client` knows
which library talks to the brokers.
"""
