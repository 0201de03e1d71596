"""The exactly-once Kafka service."""
