"""These sections say what is around a record as it comes, and what of it goes out again."""

from typing import Literal

from streamclf.config.section import Section, StringList


class RecordsConfig(Section):
    """These are the `records.*` settings."""

    envelope: Literal["connect", "debezium", "cloudevents"] | None = None
    """The envelope to take off each record that has it."""


class ResultsConfig(Section):
    """These are the `results.*` settings."""

    keep: StringList = ()
    """The input fields to copy into each prediction, under `fields`."""
