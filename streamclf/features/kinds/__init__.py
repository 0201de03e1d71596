"""The kinds of field that the settings can declare, such as `fields.numeric` or `fields.mail`.

The encoder's kernel knows three primitives: numbers, categories and texts. A kind says how to get
those from a field. To add one, define a `FieldKind` in a file of this package, and give it a line
in `config.stream.FieldsConfig`. The file is imported only by streams that declare such a field.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from streamclf.features.text.tokeniser import Splitter


@dataclass(frozen=True)
class FieldKind:
    """A kind is a way to read a field.

    Its functions must depend on their arguments alone, as a replayed journal has to give the same
    features.
    """

    role: int
    """This is one of `roles`, for the field's own value; `IGNORED` if only the outputs count."""
    outputs: Mapping[str, int] = field(default_factory=dict)
    """These are the roles of what `derive` gives. The output `hour` of `sent` is `sent.hour`."""
    derive: Callable[[str | float], Mapping[str, Any]] | None = None
    """This gives a value's outputs by name, each a number, a string, a list of them, or None.

    A ValueError makes the record a bad one. Its message follows the field's name in the reason,
    and must not quote the value.
    """
    split: Splitter | None = None
    """For the role `TEXT`, this splits each text into lines of "name:value" and a body."""
