"""Some inputs say how their fields are to be read, and a new model takes that as its settings."""

from collections.abc import Iterator, Sequence
from itertools import chain

from streamclf.config import Config
from streamclf.config.stream import FieldsConfig
from streamclf.files.arff_header import ARFF_START, read_header
from streamclf.files.lines import whole_lines
from streamclf.files.mail_reader import mailbox_arguments, with_mail_field
from streamclf.files.source import Source, stored_size


def config_for(arguments: Sequence[str], config: Config) -> Config:
    """Give the settings with a field for any mail, and with the codes that ARFF declares."""
    if mailbox_arguments(arguments):
        return with_mail_field(config)
    fields = config.fields
    coded = dict.fromkeys(name for path in arguments for name in _coded(str(path), fields))
    if not coded:
        return config
    fields = fields.model_copy(update={"categorical": (*fields.categorical, *coded)})
    return config.model_copy(update={"fields": fields})


def _coded(path: str, fields: FieldsConfig) -> Iterator[str]:
    """List an ARFF file's nominal attributes that would pass for numbers, unless it is a pipe."""
    if not stored_size(path):
        return
    with Source(path) as source:
        blocks = source.blocks()
        head = next(blocks, b"").removeprefix(b"\xef\xbb\xbf") if source.kind == "text" else b""
        if not ARFF_START.match(head):
            return
        header = read_header(whole_lines(chain([head], blocks)), source.name)
    label, declared = header.label_index(fields), set(fields.declared)
    for at, attribute in enumerate(header.attributes):
        if attribute.has_codes and at != label and attribute.name not in declared:
            yield attribute.name
