"""This module matches a file's column names to the fields of the settings and the model."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice

import numpy as np

from streamclf import limits
from streamclf.config.stream import FieldsConfig
from streamclf.errors import UserError
from streamclf.records.batch import Cells, field_key, name_of
from streamclf.records.sparse import SparseLayout

NO_HEADER = "if it has no header, name its columns with --set files.columns=a,b,label"
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")
"""An index column has no name, or one that pandas made up."""
_LIST_ITEM = re.compile(r"(\[\]|\.\d).*")
"""Flattening adds this to the name of a list, for each of its items."""
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_SAMPLE_CELLS = 1000
"""The fields that JSON does have are listed from this many of its first values."""


def fold_name(name: str) -> str:
    """Reduce a name to what matters, so that `Unit Price ` and `unit_price` are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def format_names(names: Sequence[str]) -> str:
    """List names for a one-line message."""
    shown = ", ".join(repr(name[:40]) for name in names[:40])
    return shown + (f" and {len(names) - 40} more" if len(names) > 40 else "")


def _with_parents(names: Sequence[str]) -> set[str]:
    """Add the fields that hold these: `a.b.0` may be of the vector `a.b`, or of a declared `a`."""
    paths = (name.split(".") for name in names if not _NUMBER.fullmatch(name))
    return {*names, *(parent for path in paths for parent in accumulate(path, "{}.{}".format))}


class FieldMatcher:
    """The matcher spells each field one way across files, since the engine's names are exact.

    `learned` are the fields of a model that is already trained. A name in the settings wins over
    one of those, and both over the spelling in the earliest file.
    """

    def __init__(
        self, fields: FieldsConfig, learned: Iterable[str], need_label: bool, final: bool = True
    ) -> None:
        self.fields = fields
        self.need_label = need_label and final
        self.final = final
        """Whether the columns are the fields as the engine reads them, and so can be checked."""
        self.learned = set(learned)
        self.sparse_layout: SparseLayout | None = None
        """The first sparse file chooses this for all."""
        self._wanted = {_LIST_ITEM.sub("", name) for name in self.learned} | self.learned
        self._exact = {*fields.declared, *self.learned}
        self._by_folded = {
            fold_name(name): name for name in [*sorted(self.learned), *fields.declared]
        }

    def count_known(self, header: Iterable[str]) -> int:
        """Count the names that are known. The id does not count, since titles often have one."""
        names = set(map(fold_name, islice(header, limits.RECORD_FIELDS + 1))) - {
            fold_name(self.fields.id)
        }
        return len(names & self._by_folded.keys())

    def match(self, file: str, header: Sequence[str], is_header: bool) -> list[str]:
        """Give each column's field, or "" for an index, and remember the names for later files.

        Unless the user has said that the line `is_header`, it must look like one.
        """
        if len(header) > limits.RECORD_FIELDS:
            raise UserError(
                f"{file} has over {limits.RECORD_FIELDS} columns; drop some, or set files.separator"
            )
        written = [name if name in self._exact else name.strip() for name in header]
        claimed = self._exact.intersection(written)
        names = []
        for name in written:
            known = self._by_folded.get(fold_name(name), name)
            if name not in self._exact and known not in claimed:
                claimed.add(name := known)
            names.append("" if _UNNAMED.fullmatch(name) else name)
        self._check_header(file, names, is_header)
        names = _number_repeats(names)
        self._exact.update(names)
        self._by_folded = {fold_name(name): name for name in names if name} | self._by_folded
        return names

    def require_label(self, file: str, names: Sequence[str]) -> None:
        """Raise if a label is needed, and none of the names is its field."""
        if self.need_label and self.fields.label not in names:
            raise _missing_label(file, self.fields.label, names)

    def absence_warnings(self, columns: Sequence[str]) -> Iterator[str]:
        """Describe the expected fields that are absent, since that may be a typing mistake."""
        fields = self.fields
        if not self.final:
            return
        if fields.label not in columns and not self.learned:
            yield f"has no label column {fields.label!r}, so it teaches nothing"
        if set(columns) <= {*fields.id_parts, fields.label}:
            return
        present = _with_parents(columns)
        declared = set(fields.declared) - {fields.label, FieldsConfig().id}
        optional = set(fields.ignore) if self.learned else set()
        if absent := sorted(declared - optional - present - self.learned):
            yield f"has no column {format_names(absent)}, though the settings name it"
        if absent := sorted(n for n in self.learned - present if not _LIST_ITEM.search(n)):
            yield f"has no column {format_names(absent)}, which the model uses"

    def _check_header(self, file: str, names: list[str], is_header: bool) -> None:
        label, named = self.fields.label, [name for name in names if name]
        if names.count(label) > 1:
            raise UserError(f"{file} has two columns called {label!r}; rename or remove one")
        if any(len(name.encode()) > limits.NAME_BYTES for name in names):
            raise UserError(f"{file} has a column name over {limits.NAME_BYTES} bytes; {NO_HEADER}")
        if label in names or self._wanted & _with_parents(names):
            return
        numbers = [name for name in named if _NUMBER.fullmatch(name)]
        counting = numbers == [str(n) for n in range(len(numbers))]  # As pandas names columns.
        if (len(numbers) > 1 or "." in "".join(numbers)) and not (counting or is_header):
            raise _headerless(file, named)
        if self.need_label:
            raise _missing_label(file, label, named, f" ({NO_HEADER})")
        if self.learned and self.final:
            expected = format_names(sorted(self.learned)[:8])
            raise UserError(
                f"{file} has none of the model's fields ({expected}); "
                f"its columns are {format_names(named)} ({NO_HEADER})"
            )


class FieldCheck:
    """This check watches a stream for the label, or else for any field of the model.

    JSON has no header, so only its end can show that it lacks them.
    """

    def __init__(self, matcher: FieldMatcher, need_label: bool) -> None:
        self._matcher, self._need_label = matcher, need_label
        learned = () if need_label else matcher.learned
        wanted = [matcher.fields.label, *learned, *(f"{vector}.0" for vector in learned)]
        self._keys = np.array([field_key(name) for name in wanted], np.uint64)
        self._found = not (need_label or matcher.learned)
        self._seen: list[str] = []

    def update(self, records: Cells, has_header: bool) -> None:
        """Look through more records. A header has been checked already, by the matcher."""
        cells = records.cells
        checked = has_header and self._matcher.final
        self._found = self._found or checked or bool(np.isin(cells["key"], self._keys).any())
        if not (self._found or self._seen):
            sample = range(min(len(cells), _SAMPLE_CELLS))
            self._seen = list(dict.fromkeys(name_of(records, at) for at in sample))

    def finish(self, file: str, warn: Callable[[str], None]) -> None:
        """Raise if a label was needed and none came, or warn if none of the model's fields did."""
        if self._found or not self._seen:
            return
        if self._need_label:
            raise _missing_label(file, self._matcher.fields.label, self._seen)
        warn(f"{file} has none of the model's fields; it has {format_names(self._seen)}")


def _headerless(file: str, first: Sequence[str]) -> UserError:
    return UserError(
        f"{file} starts with values ({format_names(first)}); {NO_HEADER}, "
        "or if that is its header, set files.header_line"
    )


def _missing_label(file: str, label: str, names: Sequence[str], more: str = "") -> UserError:
    return UserError(
        f"{file} has no label column {label!r}; its columns are {format_names(names)}; "
        f"choose one with --label{more}"
    )


def _number_repeats(names: list[str]) -> list[str]:
    """Give each repeat of a name a number, as pandas does."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        distinct.append(f"{name}.{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return distinct
