"""Ceilings that hold whatever the stream brings. Each is far above real use."""

RECORD_BYTES = 32 << 20
NESTING = 32
RECORD_FIELDS = 4096
RECORD_ITEMS = 1 << 16  # of JSON, in which nulls, lists and objects count too
NAME_BYTES = 256
ID_BYTES = 256
LABEL_BYTES = 256
MAGNITUDE = 1e30
TOKENS = 20_000  # of one event; the rest of a longer text is not read
FIELDS = 4096  # that a model keeps; past this the rarest are forgotten
CLASSES = 512
