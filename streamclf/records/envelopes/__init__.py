"""The envelopes that other systems put around a record: Kafka Connect, Debezium and CloudEvents.

A record that is not in the expected envelope is taken as it is, so that feedback may be plain.
"""
