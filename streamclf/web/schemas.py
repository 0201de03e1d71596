"""These are the published shapes of records. They only describe; the engine validates.

The names and docstrings of the classes appear in the OpenAPI document.
"""

from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from streamclf.config.stream import FieldsConfig
from streamclf.results.feedback import LabelStatus

_Name = str | int | float | bool


class _OpenSchema(BaseModel):
    model_config = ConfigDict(extra="allow")


class Neighbor(_OpenSchema):
    id: str | None
    distance: float | None
    label: str


class Explanation(_OpenSchema):
    """The nearest events, and whatever else the model found telling."""

    neighbors: list[Neighbor] = Field([], description="Nearest first.")


class Prediction(_OpenSchema):
    """What the model said of an event before it knew the label."""

    type: Literal["prediction"]
    id: str
    prediction: str | None = Field(description="Null until two classes have been learned.")
    proba: dict[str, float]
    verdict: str | None = Field(None, description="A class, or `unsure`.")
    unknown: list[str] | None = Field(None, description="Fields that the model could not read.")
    explain: Explanation | None = None
    fields: dict[str, Any] | None = Field(None, description="The event's `results.keep`.")


class _Reviewed(_OpenSchema):
    id: str
    prediction: str | None
    proba: dict[str, float]
    verdict: str | None = None
    tenant: str | None = None


class ToReview(_Reviewed):
    """An unlabelled event, with what the model says of it now."""

    event: dict[str, Any]


class Remembered(_Reviewed):
    """What the model said of an event when it came."""

    label: str | None
    status: Literal["waiting", "held", "learned"]
    explain: Explanation | None = Field(None, description="The reasons of the model as it is now.")
    event: dict[str, Any] | None = Field(None, description="While it is in the review queue.")


class Taken(_OpenSchema):
    """The answer to a label, which has no prediction."""

    type: Literal["feedback"]
    status: LabelStatus = Field(
        description="`held`: until its event is as old as `labels.after`. `waiting`: for it."
    )


class Skipped(_OpenSchema):
    """The answer to an envelope that holds no record, such as Debezium's for a deletion."""

    type: Literal["skipped"]


class Rejection(_OpenSchema):
    """The answer to a bad record in a list. The other records are taken."""

    type: Literal["rejected"]
    reason: str


class RejectionAt(_OpenSchema):
    index: int
    reason: str


class Receipt(_OpenSchema):
    """The records are on the topic. Their predictions follow on the results topic."""

    ids: list[str | None] = Field(description="In the order sent; null for one that was rejected.")
    rejected: list[RejectionAt]


class Baselines(_OpenSchema):
    """The accuracy of always saying the commonest label, and of repeating the last one."""

    majority: float | None
    no_change: float | None


class Scores(_OpenSchema):
    """A score that is undefined is null."""

    accuracy: float | None
    kappa: float | None
    kappa_temporal: float | None
    macro_f1: float | None
    log_loss: float | None
    baselines: Baselines


class LabelCounts(_OpenSchema):
    """What has become of labels, and of the events that wait for them."""

    waiting: int
    unmatched: int
    defaulted: int
    censored: int = Field(description="Events that got no default label, since they were hidden.")


class DataAlarm(_OpenSchema):
    """A field, or the predictions, are no longer as the model has learned them."""

    field: str | None
    change: str
    events: int = Field(description="For about how many events it has lasted.")


class Metrics(Scores):
    """Prequential scores and counts over the life of the stream."""

    type: Literal["metrics"]
    events: int
    scored: int
    abstained: int
    rejected: int
    duplicates: int
    updates: int = Field(description="Records that repeated an event with its label.")
    edits: int = Field(description="Records that changed an event's text, and so were new events.")
    mistimed: int = Field(description="Records whose times were out of step with the stream.")
    labels: LabelCounts
    confusion: dict[str, dict[str, float]] = Field(description="By label, then by prediction.")
    recent: Scores
    alarms: list[DataAlarm]
    warnings: list[str]


class Health(_OpenSchema):
    status: Literal["restoring", "active", "stalled", "standby"]


class Error(_OpenSchema):
    error: str = Field(description="The cause and the cure.")


ANSWERS: list[type[BaseModel]] = [
    Taken,
    Skipped,
    Rejection,
    Receipt,
    ToReview,
    Remembered,
    Health,
    Error,
]


@cache
def models(fields: FieldsConfig) -> dict[str, type[BaseModel]]:
    """Give the records by name. Events and feedback use the configured id and label fields."""
    event = create_model(
        "Event",
        __base__=_OpenSchema,
        __doc__="An object of your own shape. Every field but the id and the label is a feature.",
        id=(_Name | None, Field(None, alias=fields.id)),
        label=(_Name | None, Field(None, alias=fields.label)),
    )
    feedback = create_model(
        "Feedback",
        __base__=_OpenSchema,
        __doc__="The label of an earlier event. Other fields are dropped.",
        id=(_Name, Field(alias=fields.id)),
        label=(_Name, Field(alias=fields.label)),
    )
    return {"event": event, "feedback": feedback, "prediction": Prediction, "metrics": Metrics}


def json_schemas(fields: FieldsConfig) -> dict[str, dict[str, Any]]:
    """Give the JSON Schema of each record, by name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: dialect | model.model_json_schema() for name, model in models(fields).items()}
