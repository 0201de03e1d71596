"""The step before the journal at which the ids in framed records become layouts."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from pkgutil import resolve_name

from streamclf.errors import printable
from streamclf.kafka.registry_client import (
    NotRegisteredError,
    RegisteredSchema,
    RegistryAwayError,
    RegistryClient,
    SchemaReference,
)
from streamclf.records.binary.layout import SchemaError, SchemaLayout
from streamclf.records.framing import Schemas, remember

log = logging.getLogger(__name__)

_READERS = {
    "AVRO": "streamclf.records.binary.avro_schema:avro_layout",
    "PROTOBUF": "streamclf.records.binary.protobuf_schema:protobuf_layout",
}
"""Each is imported at its first use, because it needs an extra."""
_CACHED = 1024
_MOST_REFERENCES = 512
_LARGEST_ID = 2**31 - 1
"""A registry takes a larger one for a malformed request."""


class SchemaResolver:
    """It asks the registry once for each schema, since an id never changes its meaning."""

    def __init__(self, client: RegistryClient) -> None:
        self.client = client
        self._layouts: dict[int, str] = {}

    async def resolve(self, ids: Iterable[int], journaled: Schemas) -> dict[int, str]:
        """Give a layout for each id. Those in `journaled` will do if the registry has none."""
        found = {}
        for schema_id in ids:
            try:
                layout = self._layouts.get(schema_id)
                layout = layout or await self._fetch(schema_id, wait=schema_id not in journaled)
            except (NotRegisteredError, RegistryAwayError):
                layout = journaled.get(schema_id)
            if layout:
                remember(self._layouts, {schema_id: layout}, _CACHED)
            found[schema_id] = layout or _unknown(schema_id)  # It may be registered yet.
        return found

    async def _fetch(self, schema_id: int, wait: bool) -> str:
        if schema_id > _LARGEST_ID:
            raise NotRegisteredError
        registered = await self.client.schema(schema_id, wait)
        kind = registered.schema_type or "AVRO"
        if kind == "JSON":  # The producer has validated the record, and it names its own fields.
            return SchemaLayout("json").encode()
        try:
            if kind not in _READERS:
                raise SchemaError("it is none of Avro, Protobuf and JSON Schema")
            references = await self._references(registered, set())
            layout = await asyncio.to_thread(_read, kind, registered.schema, references)
        except SchemaError as error:
            reason = f"schema {schema_id} cannot be read: {printable(str(error).strip()[:200])}"
            log.warning(reason)
            return SchemaLayout("unreadable", reason=reason).encode()
        return layout.encode()

    async def _references(
        self, schema: RegisteredSchema, seen: set[SchemaReference]
    ) -> list[tuple[str, str]]:
        """List the names and texts of all that a schema uses, each after those that it uses."""
        found = []
        for reference in schema.references or ():
            if reference not in seen:
                seen.add(reference)
                if len(seen) > _MOST_REFERENCES:
                    raise SchemaError(f"it has more than {_MOST_REFERENCES} references")
                used = await self.client.referenced(reference)
                found += [*await self._references(used, seen), (reference.name, used.schema)]
        return found


def _unknown(schema_id: int) -> str:
    reason = f"schema {schema_id}, or one that it refers to, is not in the registry"
    return SchemaLayout("unreadable", reason=reason).encode()


def _read(kind: str, text: str, references: Sequence[tuple[str, str]]) -> SchemaLayout:
    layout: SchemaLayout = resolve_name(_READERS[kind])(text, references)
    return layout
