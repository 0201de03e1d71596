"""The kinds whose values the encoder's kernel reads as they are."""

from streamclf.features import roles
from streamclf.features.kinds import FieldKind

NUMERIC = FieldKind(roles.NUMERIC)
CATEGORICAL = FieldKind(roles.CATEGORICAL)
TEXT = FieldKind(roles.TEXT)
VECTOR = FieldKind(roles.INFERRED)
"""A model that reads no vectors gets their numbers. For one that does, see `features.vectors`."""
