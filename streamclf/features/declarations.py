"""What the settings declare about fields, and the work that their kinds do outside the kernel."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from streamclf.config.stream import FieldsConfig
from streamclf.features import roles
from streamclf.features.kinds import FieldKind
from streamclf.features.text.tokeniser import split_spans
from streamclf.jit import Bytes, StructArray
from streamclf.records.batch import GENERATED, Batch, field_key, side_by_side, values_of
from streamclf.records.decode import from_objects
from streamclf.records.sparse import SPARSE


class Declarations:
    """This holds the role and the kind of each field that the settings name."""

    def __init__(self, fields: FieldsConfig) -> None:
        kinds: dict[str, FieldKind] = {
            name: resolve_name(location) for name, location in fields.kinds.items()
        }
        numbers = {name: number for number, name in enumerate(kinds, 1)}
        self._splitters = {numbers[name]: kind.split for name, kind in kinds.items() if kind.split}
        self.derivations = {name: kind.derive for name, kind in kinds.items() if kind.derive}
        """For each field that has outputs, this is the function that gives them."""

        outputs = {
            f"{name}.{output}": role
            for name, kind in kinds.items()
            for output, role in kind.outputs.items()
        }
        # A later line overrules an earlier one.
        self._roles = {
            SPARSE: roles.TEXT,
            **outputs,
            **dict.fromkeys(fields.id_parts, roles.IGNORED),
            **dict.fromkeys(fields.keys or (), roles.KEY),
            **dict.fromkeys([*fields.ignore, *filter(None, [fields.time])], roles.IGNORED),
            **dict.fromkeys(
                filter(None, [fields.weight, fields.labeller, fields.tenant]), roles.IGNORED
            ),
            **{name: kind.role for name, kind in kinds.items()},
            fields.id: roles.ID,
            fields.label: roles.LABEL,
            GENERATED: roles.GENERATED_FLAG,
        }
        self.table = np.array(
            [(field_key(name), role, numbers.get(name, 0)) for name, role in self._roles.items()],
            roles.DECLARATION,
        )
        """This is what `roles.resolve` reads."""

    def is_text(self, name: str) -> bool:
        """Tell whether a field is a text whatever its values look like."""
        return self._roles.get(name) == roles.TEXT or name.endswith("[]")

    def with_outputs(self, batch: Batch) -> Batch:
        """Give the batch with more cells: the outputs that kinds derive from its fields."""
        if not self.derivations:
            return batch
        # A null makes no cell, but it lets a record without outputs be flattened like the rest.
        outputs: list[dict[str, Any]] = [{"": None} for _ in range(len(batch))]
        errors = dict(batch.errors)
        for name, derive in self.derivations.items():
            for row, value in values_of(batch.records, name):
                if batch.feedback is not None and batch.feedback[row]:
                    continue
                try:
                    outputs[row][name] = derive(value)
                except ValueError as error:
                    errors.setdefault(row, f"{name!r} {error}")
        derived = from_objects(outputs)
        records = side_by_side(batch.records, derived.records)
        return replace(batch, records=records, errors=derived.errors | errors)

    @property
    def splits(self) -> bool:
        return bool(self._splitters)

    def split(self, text: Bytes, spans: StructArray) -> tuple[Bytes, StructArray]:
        """Give the spans as the tokeniser reads them, each split as its field's kind says."""
        return split_spans(text, spans, self._splitters) if self._splitters else (text, spans)
