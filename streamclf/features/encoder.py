"""The encoder turns batches of cells into events, and knows the names behind their hashes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.config.stream import FieldsConfig
from streamclf.features import encode_kernel, events, reverse_hashes, weights
from streamclf.features.declarations import Declarations
from streamclf.features.encode_kernel import Dictionaries, EncoderBuffers
from streamclf.features.event_time import read_instants, read_times
from streamclf.features.events import Events
from streamclf.features.labellers import read_labellers
from streamclf.features.sentences.embedder import Embedder
from streamclf.features.sparse_tokens import SparseTokens
from streamclf.features.tenants import read_tenants
from streamclf.features.text.scanner import PLAIN, RICH, UNMASKED
from streamclf.features.text.tokeniser import token_names, tokenise
from streamclf.features.type_inference import CATEGORY_BYTES
from streamclf.features.vector_reader import BatchVectors, VectorReader
from streamclf.features.vectors import VectorFinder
from streamclf.jit import Floats, Struct, StructArray
from streamclf.jit.arrays import copied
from streamclf.persist.state import State
from streamclf.records.batch import Batch, Cells, as_bytes, field_key, name_of
from streamclf.records.labels import is_blank, spell_number
from streamclf.records.numbers.digits import ROOM

_REASONS = {
    encode_kernel.TOO_LARGE: f"{{field!r}} is beyond ±{limits.MAGNITUDE:g}",
    encode_kernel.NOT_A_NUMBER: "{field!r} is in fields.numeric but is not a number",
    encode_kernel.LONG_ID: f"the id is longer than {limits.ID_BYTES} bytes, or too large a number",
    encode_kernel.LONG_LABEL: f"the label is longer than {limits.LABEL_BYTES} bytes",
    encode_kernel.MISPLACED: "{field!r} is inside the id or the label, which must be single values",
    encode_kernel.INCOMPLETE_FEEDBACK: "feedback needs both {id!r} and {label!r}",
    encode_kernel.TOO_WIDE: f"more than {limits.RECORD_FIELDS} fields",
}


@dataclass
class Encoded:
    """This is a batch as events, one for each record."""

    events: Events
    labels: list[str]
    """The events' `label` indexes this."""
    errors: dict[int, str]
    """This says, by row, why each bad record is bad."""
    records: Cells | None = None
    spans: StructArray | None = None
    """These are the texts in `records`, from which an explanation gets the words behind tokens."""
    anonymous: bool = False
    """No later record can refer to any of the events, so none needs to be stored."""
    received_ms: int = 0
    history: bool = False
    """These two are the batch's."""
    labellers: list[str | None] | None = None
    """This names each record's labeller, if the settings name such a field."""
    add_tokens: Callable[[Events], Events] | None = None
    """If this is set, the events lack their tokens until `complete` is called."""

    def complete(self) -> None:
        if self.add_tokens:
            self.events, self.add_tokens = self.add_tokens(self.events), None

    def refuse(self, row: int, reason: str) -> None:
        """Make a record a bad one."""
        self.events.head[row].kind, self.errors[row] = events.BAD, reason


class Encoder:
    """This validates records, infers the type of each value, and hashes names and words.

    Plain tokens are words. `rich_tokens` adds signs, the shapes of numbers, domain names, the
    words behind disguises and each text's spelling, and takes long lists of numbers as vectors.
    If it `notes_times`, each time in a record is noted for `derived` too.
    """

    def __init__(
        self,
        fields: FieldsConfig,
        rich_tokens: bool,
        sentences: str | None = None,
        notes_times: bool = False,
    ) -> None:
        self._config, self._notes_times = fields, notes_times
        self.tenant_field = fields.tenant
        self._time_key = field_key(fields.time) if fields.time else 0
        self.style = UNMASKED if rich_tokens else PLAIN
        """This is the scanner's style of token. A saved model keeps its own."""
        self.declarations = Declarations(fields)
        self._sparse = SparseTokens()
        embedder = Embedder(sentences, Encoder(fields, True)._sentences) if sentences else None
        self.vectors = VectorReader(self._vector_finder(), embedder)
        self.dictionaries = Dictionaries(
            self.declarations.table,
            reverse_hashes.create(limits.NAME_BYTES),
            reverse_hashes.create(CATEGORY_BYTES),
        )
        self.weight_history = np.zeros(1, weights.WEIGHT_HISTORY)

    def _vector_finder(self) -> VectorFinder:
        declared = self._config.vector if self.style != PLAIN else ()
        finds = declared is None and self.style == UNMASKED
        return VectorFinder(self.declarations.table, declared or (), finds)

    def encode(
        self, batch: Batch, records_before: int, learn: bool, ahead: bool = False
    ) -> Encoded:
        """Encode a batch. Unless `learn`, labels and times are not read, and nothing changes.

        A thread that works `ahead` has enough to do if it splits texts, as it does mail. Their
        tokens are then left to `Encoded.complete`.
        """
        batch, vectors = self.vectors.read(batch, learn)
        batch = self.declarations.with_outputs(batch)
        records, errors = batch.records, dict(batch.errors)
        buffers, out = _buffers_for(batch, records_before, learn), _events_for(batch)
        self.configure(buffers)
        if self._config.time and learn:
            errors = read_times(records, self._config.time, out.head["time_ms"]) | errors
        if self._config.weight and learn:
            errors = weights.read_weights(records, self._config.weight, out.head["weight"]) | errors
        if errors:
            buffers.statuses["fault"][list(errors)] = encode_kernel.UNREADABLE

        encode_kernel.encode(records, self.dictionaries, buffers, out)

        if self.tenant_field:
            read_tenants(records, self.tenant_field, out.head)
        run = buffers.run[0]
        if run.instants:
            read_instants(records, buffers.instants[: run.instants], out.features)
        for row in np.flatnonzero(buffers.statuses["fault"]).tolist() if run.faults else ():
            if row not in errors:
                errors[row] = self.reason(records, buffers.statuses[row])
        labels = _labels(records, records.cells[buffers.label_cells[: run.labels]])
        # These two have room for the worst case, which batches that wait their turn must not hold.
        spans = copied(buffers.spans[: run.spans])
        out = out._replace(text=out.text[: out.used[0].text].copy())
        encoded = Encoded(
            out, labels, errors, records, vectors.texts_among(spans) if vectors else spans
        )
        encoded.add_tokens = self.token_adder(records, spans, vectors) if len(spans) else None
        if not (ahead and self.declarations.splits):
            encoded.complete()
        encoded.received_ms, encoded.history = batch.received_ms, batch.history
        if self._config.labeller and learn:
            encoded.labellers = read_labellers(batch, self._config.labeller, out.head)
        if any(map(is_blank, labels)):
            self._drop_blank_labels(encoded)
        if learn and (self._config.weight or batch.weights is not None):
            weights.bound_weights(self.weight_history, out.head)
        if batch.anonymous:
            kinds = out.head["kind"]
            encoded.anonymous = bool(((kinds == events.ANONYMOUS) | (kinds == events.BAD)).all())
        return encoded

    def configure(self, buffers: EncoderBuffers) -> None:
        """Tell the kernel that will use these buffers what to do with times."""
        if self._notes_times:
            buffers.run["notes_times"], buffers.run["time_key"] = True, self._time_key

    def token_adder(
        self, records: Cells, found: StructArray, vectors: BatchVectors | None
    ) -> Callable[[Events], Events]:
        """Split the texts that the kernel `found`, and give what adds their tokens and vectors."""
        spans, sparse = self._sparse.part(vectors.texts_among(found) if vectors else found)
        text, spans = self.declarations.split(records.text, spans)

        def add_tokens(out: Events) -> Events:
            spelled = np.full(len(out.head), self.style == UNMASKED and len(spans) > 0, np.uint8)
            if sparse is not None:
                spelled[sparse["row"]] = 0
            if len(spans):
                starts, tokens = tokenise(text, spans, len(out.head), self.style, spelled)
            else:
                starts, tokens = np.zeros(len(out.head) + 1, np.int64), np.empty(0, np.uint32)
            if sparse is not None:
                starts, tokens = self._sparse.append(records.text, sparse, starts, tokens)
            out.head["first_token"], out.head["last_token"] = starts[:-1], starts[1:]
            out.head["spelling"], out.head["vectors"], out.used["tokens"] = spelled, 0, starts[-1]
            out = out._replace(tokens=tokens)
            return vectors.attached(out, found) if vectors else out

        return add_tokens

    def _sentences(self, batch: Batch) -> dict[int, str]:
        """Give each record's texts as one, shortest first, as a subject comes before its body.

        A record that has no plain text gives its categories, since a field that usually holds a
        text may have only a word or two.
        """
        encoded = self.encode(batch, 0, learn=False)
        assert encoded.records is not None
        assert encoded.spans is not None
        text, spans = self.declarations.split(
            encoded.records.text, self._sparse.part(encoded.spans)[0]
        )
        parts = defaultdict(list)
        for span in spans[~spans["headers"]]:
            parts[int(span.row)].append(text[span.begin : span.end].tobytes())
        starts, cells, text = encoded.records
        for row, event in enumerate(encoded.events.head):
            if row not in parts and event.first < event.last:
                keys = encoded.events.features["key"][event.first : event.last]
                own = cells[starts[row] : starts[row + 1]]
                own = own[np.isin(own["key"] & ~events.TYPE_BITS | events.CATEGORY, keys)]
                parts[row] = [text[cell.begin : cell.end].tobytes() for cell in own]
        joined = (b"\n".join(sorted(texts, key=lambda t: (len(t), t))) for texts in parts.values())
        return {row: t.decode(errors="replace") for row, t in zip(parts, joined, strict=True) if t}

    def reason(self, records: Cells, status: Struct) -> str:
        """Say why the kernel refused a record."""
        names_a_field = "{field" in _REASONS[status.fault]
        field = name_of(records, status.faulty_cell) if names_a_field else ""
        return self._message(status.fault, field)

    def _message(self, fault: int, field: str = "") -> str:
        return _REASONS[fault].format(field=field, id=self._config.id, label=self._config.label)

    def _drop_blank_labels(self, encoded: Encoded) -> None:
        """Treat the events whose labels are such as "N/A" as if they had none."""
        head = encoded.events.head
        blank = np.isin(head["label"], [i for i, x in enumerate(encoded.labels) if is_blank(x)])
        head["label"][blank] = -1
        head["kind"][blank & (head["kind"] == events.ANONYMOUS)] = events.GENERATED
        for row in np.flatnonzero(blank & (head["kind"] == events.FEEDBACK)).tolist():
            encoded.refuse(row, self._message(encode_kernel.INCOMPLETE_FEEDBACK))

    def fields(self) -> dict[str, bool]:
        """Give each field read so far, in order of appearance, and whether it usually is a text."""
        known = self.dictionaries.fields
        terms, fields = known.terms, {}
        used = np.flatnonzero(terms["uses"])
        for slot in used[np.lexsort((terms["place"][used], terms["position"][used]))].tolist():
            name = reverse_hashes.name_at(known, slot)
            is_text = bool(terms[slot].text_votes > 0) or self.declarations.is_text(name)
            fields[name] = is_text and name not in self.vectors.lengths
        return fields

    def has_read(self, field: str) -> bool:
        """Tell whether a field is among the `fields`, without listing them."""
        return reverse_hashes.lookup(self.dictionaries.fields, int(field_key(field))) is not None

    def names(self) -> dict[int, str]:
        """Give the name of each field that has been read, and of `fields.time`, by its key."""
        known = self.dictionaries.fields
        used = np.flatnonzero(known.terms["uses"]).tolist()
        names = {int(known.terms[slot].key): reverse_hashes.name_at(known, slot) for slot in used}
        return names | ({int(self._time_key): self._config.time} if self._config.time else {})

    def field_name(self, feature_key: int) -> str | None:
        """Give the name of a feature's field, unless it has been evicted."""
        # A feature's type has taken the place of the last bits of its field's key.
        mask = int(events.TYPE_BITS)
        keys = (feature_key & ~mask | last_bits for last_bits in range(mask + 1))
        names = (reverse_hashes.lookup(self.dictionaries.fields, key) for key in keys)
        return next((name for name in names if name is not None), None)

    def category_name(self, code: float) -> str | None:
        """Give a category as it was first written, unless it has been evicted."""
        return reverse_hashes.lookup(self.dictionaries.categories, int(code))

    def category_codes(self, feature_key: int) -> list[float]:
        """List the codes of a feature's categories that have a name."""
        terms = self.dictionaries.categories.terms
        return list(map(float, terms["key"][terms["field"] == np.uint64(feature_key)]))

    def token_names(self, encoded: Encoded, row: int) -> dict[int, str]:
        """Give the word behind each token of one event, if its record is at hand."""
        if encoded.records is None or encoded.spans is None:
            return {}
        begin, end = np.searchsorted(encoded.spans["row"], [row, row + 1])
        spans, sparse = self._sparse.part(encoded.spans[begin:end])
        names = token_names(*self.declarations.split(encoded.records.text, spans), self.style)
        return names if sparse is None else names | self._sparse.names(encoded.records.text, sparse)

    def forget_names(self, codes: Floats, feature_keys: NDArray[np.uint64]) -> None:
        """Forget these categories, and each field that only the listed features have had."""
        fields, categories = self.dictionaries.fields.terms, self.dictionaries.categories.terms
        categories["uses"][np.isin(categories["key"], codes.astype(np.uint64))] = 0
        erased, own = np.sort(feature_keys | events.TYPE_BITS), fields["key"] | events.TYPE_BITS
        uses = np.searchsorted(erased, own, side="right") - np.searchsorted(erased, own)
        fields["uses"][fields["uses"] <= uses] = 0
        self.restore(self.state())  # This closes the gaps, as a restart would.

    def state(self) -> State:
        """Give the names of the fields and of the categories, with their counts."""
        return State(
            parameters={"style": self.style, "category_bytes": CATEGORY_BYTES},
            arrays={"weight_history": self.weight_history},
            parts={
                "fields": reverse_hashes.state(self.dictionaries.fields),
                "categories": reverse_hashes.state(self.dictionaries.categories),
                "vectors": self.vectors.state(),
            },
        )

    def restore(self, saved: State) -> None:
        """Take up a saved state. Its fields get their roles from this encoder's settings."""
        saved.require("encoder", version=1, category_bytes=CATEGORY_BYTES)
        self.dictionaries = Dictionaries(
            self.declarations.table,
            reverse_hashes.restore(saved.parts["fields"], limits.NAME_BYTES),
            reverse_hashes.restore(saved.parts["categories"], CATEGORY_BYTES),
        )
        encode_kernel.resolve_roles(self.dictionaries)
        self.style = min(self.style, saved.parameters.get("style", RICH))
        self.vectors.finder = self._vector_finder()
        if "vectors" in saved.parts:
            self.vectors.restore(saved.parts["vectors"])
        if "weight_history" in saved.arrays:
            saved.load_into("weight_history", self.weight_history)


def _buffers_for(batch: Batch, records_before: int, learn: bool) -> EncoderBuffers:
    """Make the kernel's buffers, and put in them what the edge knows of the batch."""
    buffers = encode_kernel.new_buffers(len(batch), int(batch.records.starts[-1]))
    run, statuses = buffers.run[0], buffers.statuses
    run.learn = run.read_labels = learn
    run.anonymous, run.distinct = batch.anonymous, batch.distinct
    if batch.positions is None:
        statuses["position"] = np.arange(records_before + 1, records_before + 1 + len(batch))
    else:
        statuses["position"] = batch.positions
    if batch.feedback is not None:
        statuses["feedback"] = batch.feedback
    if not any(batch.sources):
        return buffers
    sources = [source.encode() for source in batch.sources]
    bounds = np.cumsum([0, *map(len, sources)])
    which = 0 if batch.source is None else batch.source
    statuses["source"], statuses["source_end"] = bounds[:-1][which], bounds[1:][which]
    return buffers._replace(sources=as_bytes(b"".join(sources)))


def _events_for(batch: Batch) -> Events:
    """Make events with room for a batch, and for the kernel to spell a number after the ids."""
    longest_source = max(len(source.encode()) for source in batch.sources)
    id_bytes = len(batch) * max(limits.ID_BYTES, longest_source + ROOM)
    features = int(batch.records.starts[-1]) + len(batch) * encode_kernel.MOST_INSTANTS
    out = events.allocate(len(batch), features, 0, id_bytes + ROOM)
    if batch.times_ms is not None:
        out.head["time_ms"] = batch.times_ms
    out.head["weight"] = events.UNWEIGHTED if batch.weights is None else batch.weights
    return out


def _labels(records: Cells, cells: StructArray) -> list[str]:
    """Give the label in each cell as it is written, or else its number as a string."""
    values = zip(*(cells[name].tolist() for name in ("number", "begin", "end")), strict=True)
    return [
        records.text[begin:end].tobytes().decode(errors="replace").strip() or spell_number(number)
        for number, begin, end in values
    ]
