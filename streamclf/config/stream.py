"""These sections say how the engine reads events, waits for labels and reports."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from streamclf.config.section import CountOrDuration, Duration, Section, StringList
from streamclf.records.labels import canonical


def _joined(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if not value or any("," in str(name) or not str(name).strip() for name in value):
        raise ValueError("should list one field or more, with no comma in a name")
    return ",".join(map(str, value))


def _parts(id_: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in id_.split(",")) if "," in id_ else (id_,)


IdFields = Annotated[str, BeforeValidator(_joined)]
"""A list is kept as one name with commas. The `Reshaper` puts the whole id in a field so named."""


@dataclass(frozen=True)
class KindAt:
    """This marks a setting as a list of fields of one kind, and locates its `FieldKind`."""

    location: str


class FieldsConfig(Section):
    """This says which fields are the id, the label and the time, and how others are to be read."""

    id: IdFields = "id"
    """The field that names an event, or a list of fields that do so together."""
    label: str = "label"
    """The field that holds its class."""
    time: str | None = None
    """The field that holds its time, in ISO 8601 or as a Unix time."""
    weight: str | None = None
    """This field says for how many examples an event counts, in learning and in the scores."""
    labeller: str | None = None
    """The field that says who gave a label, for `undo --by`; it is never a feature."""
    tenant: str | None = None
    """The field that says whose event or label it is; each tenant has its own ids and taste."""
    numeric: Annotated[StringList, KindAt("streamclf.features.kinds.primitives:NUMERIC")] = ()
    """Fields that are numbers. Here and below, a name covers all that is nested in it."""
    categorical: Annotated[
        StringList, KindAt("streamclf.features.kinds.primitives:CATEGORICAL")
    ] = ()
    """Fields that are categories."""
    text: Annotated[StringList, KindAt("streamclf.features.kinds.primitives:TEXT")] = ()
    """Fields that are texts."""
    mail: Annotated[StringList, KindAt("streamclf.features.kinds.raw_mail:MAIL")] = ()
    """Fields that hold a raw mail."""
    vector: Annotated[StringList | None, KindAt("streamclf.features.kinds.primitives:VECTOR")] = (
        None
    )
    """Each of these holds a list of numbers that is one vector; by default, any of 32 or more."""
    ignore: StringList = ()
    """Fields that are not features."""
    keys: Annotated[StringList, Field(max_length=12)] | None = None
    """These fields' values each have a history; `auto` finds them unasked, and `[]` means none."""
    keys_mb: int = Field(128, ge=1, le=65_536)
    """This bounds the history by key, which then forgets the values seen least recently."""

    @property
    def id_parts(self) -> tuple[str, ...]:
        return _parts(self.id)

    @property
    def kinds(self) -> dict[str, str]:
        """Give the location of the kind of each field that has been declared to have one."""
        return dict(self._kinds())

    @property
    def declared(self) -> list[str]:
        """List every field that the settings name."""
        with_kinds = [name for name, _ in self._kinds()]
        people = [n for n in dict.fromkeys([self.labeller, self.tenant]) if n not in self.ignore]
        optional = filter(None, [self.time, self.weight, *people])
        others = [self.label, *optional, *with_kinds, *self.ignore]
        if len(self.id_parts) == 1:
            return [self.id, *others]
        # A part of an id, such as a shop, may have another role too.
        return [*(p for p in self.id_parts if p == self.label or p not in others), *others]

    @property
    def verbatim(self) -> set[str]:
        """Give the fields whose strings a table's reader must not turn into numbers."""
        return {self.id, *self.declared} - {self.time, self.weight, *self.numeric}

    def _kinds(self) -> list[tuple[str, str]]:
        return [
            (name, marker.location)
            for setting, info in type(self).model_fields.items()
            for marker in info.metadata
            if isinstance(marker, KindAt)
            for name in getattr(self, setting) or ()
        ]

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        # Ignoring the id is harmless: it is never a feature.
        names = [name for name in self.declared if name != self.id or name not in self.ignore]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is given two roles; name it once")
        allowed = {*self.numeric, *self.categorical, *(set(self.id_parts) - {self.id})}
        for name in set(self.keys or ()).intersection(names) - allowed:
            raise ValueError(f"{name!r} has a role that a key cannot have; name it once")
        return self


class LabelsConfig(Section):
    """This says how long events and labels wait for each other, and in how much memory."""

    classes: StringList = ()
    """The labels that are allowed; by default, any."""
    id: IdFields | None = None
    """For feedback in its own shape: the field that names its event, or a list of fields."""
    value: str | None = Field(None, min_length=1)
    """The class that feedback means when it has no label, as a chargeback means fraud."""
    default: str | None = None
    """The label that an event gets if none has come in `after`."""
    after: CountOrDuration | None = None
    """A duration, or a count of events."""
    patience: Duration = "1h"
    """How long a label waits for its event."""
    memory_mb: int = Field(640, ge=1, le=4096)
    """Each shard's memory for the events that a label can still join."""
    history_mb: int = Field(32, ge=0, le=2048)
    """The size of the example log, and so how far back `undo` reaches; 0 keeps none."""

    @property
    def id_parts(self) -> tuple[str, ...]:
        return _parts(self.id) if self.id else ()

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.default is None) != (self.after is None):
            raise ValueError("labels.default and labels.after go together; set both")
        return self

    @model_validator(mode="after")
    def _classes_are_allowed(self) -> Self:
        for key, label in ("default", self.default), ("value", self.value):
            if label is not None and not self.allows(label):
                raise ValueError(f"labels.{key} is not among labels.classes; add it there")
        return self

    def allows(self, label: str) -> bool:
        return not self.classes or canonical(label) in map(canonical, self.classes)


class MetricsConfig(Section):
    """This says how many events pass between reports, and how many count as recent."""

    every: PositiveInt = 10_000
    """Events between metrics records."""
    by: str | None = None
    """A field, such as the tenant, whose 100 commonest values each get their own scores."""
    recent: int = Field(1000, ge=1, le=1_000_000)
    """Scored events in the `recent` scores."""
