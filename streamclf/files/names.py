"""A table's column names: which fields they mean."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from streamclf import limits
from streamclf.config.stream import FieldsConfig
from streamclf.errors import UserError

NO_HEADER = "if it has no header, name its columns with --set files.columns=a,b,label"
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_LIST_ITEM = re.compile(r"(\[\]|\.\d).*")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def listed(names: Sequence[str]) -> str:
    """Names for a one-line message."""
    shown = ", ".join(repr(name[:40]) for name in names[:40])
    return shown + (f" and {len(names) - 40} more" if len(names) > 40 else "")


class Names:
    """The engine's field names are exact; headers are not. This spells each field one way."""

    def __init__(self, fields: FieldsConfig, learned: Iterable[str], need_label: bool) -> None:
        self.fields = fields
        self.need_label = need_label
        self.learned = set(learned)
        self._wanted = {_LIST_ITEM.sub("", name) for name in self.learned} | self.learned
        self._exact = {*fields.declared, *self.learned}
        self._spelling = {fold(name): name for name in [*sorted(self.learned), *fields.declared]}

    def recognised(self, header: Iterable[str]) -> int:
        """How many of these are known. The id does not count: titles often have one."""
        names = set(map(fold, islice(header, limits.RECORD_FIELDS + 1))) - {fold(self.fields.id)}
        return len(names & self._spelling.keys())

    def adopt(self, file: str, header: Sequence[str], sure: bool) -> list[str]:
        """Each column's field, or "". Unless it is `sure` to be a header, it must look like one."""
        if len(header) > limits.RECORD_FIELDS:
            raise UserError(
                f"{file} has over {limits.RECORD_FIELDS} columns; drop some, or set files.separator"
            )
        written = [name if name in self._exact else name.strip() for name in header]
        taken = self._exact.intersection(written)
        names = []
        for name in written:
            known = self._spelling.get(fold(name), name)
            if name not in self._exact and known not in taken:
                taken.add(name := known)
            names.append("" if _UNNAMED.fullmatch(name) else name)
        self._check(file, names, sure)
        names = _distinct(names)
        self._exact.update(names)
        self._spelling = {fold(name): name for name in names if name} | self._spelling
        return names

    def lacking(self, columns: Sequence[str]) -> Iterator[str]:
        """Remarks on the fields that were expected, since their absence may be a typing mistake."""
        fields = self.fields
        if fields.label not in columns and not self.learned:
            yield f"has no label column {fields.label!r}, so it teaches nothing"
        if set(columns) <= {fields.id, fields.label}:
            return
        present = {*columns, *(name.partition(".")[0] for name in columns)}
        declared = set(fields.declared) - {fields.label, FieldsConfig().id}
        unasked = set(fields.ignore) if self.learned else set()
        if absent := sorted(declared - unasked - present - self.learned):
            yield f"has no column {listed(absent)}, though the settings name it"
        if absent := sorted(n for n in self.learned - present if not _LIST_ITEM.search(n)):
            yield f"has no column {listed(absent)}, which the model uses"

    def _check(self, file: str, names: list[str], sure: bool) -> None:
        label, named = self.fields.label, [name for name in names if name]
        if names.count(label) > 1:
            raise UserError(f"{file} has two columns called {label!r}; rename or remove one")
        if any(len(name.encode()) > limits.NAME_BYTES for name in names):
            raise UserError(f"{file} has a column name over {limits.NAME_BYTES} bytes; {NO_HEADER}")
        if label in names or self._wanted.intersection(names):
            return
        numbers = [name for name in named if _NUMBER.fullmatch(name)]
        counting = numbers == [str(n) for n in range(len(numbers))]  # As pandas names columns.
        if (len(numbers) > 1 or "." in "".join(numbers)) and not (counting or sure):
            raise _headerless(file, named)
        if self.need_label:
            raise missing_label(file, label, named, f" ({NO_HEADER})")
        if self.learned:
            raise UserError(
                f"{file} has none of the model's fields ({listed(sorted(self.learned)[:8])}); "
                f"its columns are {listed(named)} ({NO_HEADER})"
            )


def _headerless(file: str, first: Sequence[str]) -> UserError:
    return UserError(
        f"{file} starts with values ({listed(first)}); {NO_HEADER}, "
        "or if that is its header, set files.header_line"
    )


def missing_label(file: str, label: str, names: Sequence[str], more: str = "") -> UserError:
    return UserError(
        f"{file} has no label column {label!r}; its columns are {listed(names)}; "
        f"choose one with --label{more}"
    )


def _distinct(names: list[str]) -> list[str]:
    """A repeated name gets a number, as pandas would give it."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        distinct.append(f"{name}.{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return distinct
