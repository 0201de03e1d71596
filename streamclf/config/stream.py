"""How the engine reads events, waits for labels and reports."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from streamclf.config.section import CountOrDuration, Duration, Section, StringList


class FieldsConfig(Section):
    id: str = "id"
    label: str = "label"
    time: str | None = None
    numeric: StringList = ()
    categorical: StringList = ()
    text: StringList = ()
    mail: StringList = ()
    ignore: StringList = ()

    @property
    def declared(self) -> list[str]:
        """Every field that the settings name."""
        kinds = self.numeric + self.categorical + self.text + self.mail
        return [self.id, self.label, *filter(None, [self.time]), *kinds, *self.ignore]

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        # Ignoring the id is harmless: it is never a feature.
        names = [name for name in self.declared if name != self.id or name not in self.ignore]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is given two roles; name it once")
        return self


class LabelsConfig(Section):
    default: str | None = None
    after: CountOrDuration | None = None
    patience: Duration = "1h"
    memory_mb: int = Field(640, ge=1, le=4096)

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.default is None) != (self.after is None):
            raise ValueError("labels.default and labels.after go together; set both")
        return self


class MetricsConfig(Section):
    every: PositiveInt = 10_000
    recent: int = Field(1000, ge=1, le=1_000_000)
