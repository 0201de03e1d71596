"""Where a raw mail goes in an event, for the filters that are given nothing else."""

from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.mail.parsing import read_all


def mail_content(engine: Engine, message: bytes) -> tuple[str, bytes]:
    """Give a field and its value. A model that knows one field of plain text gets the text."""
    declared = engine.config.fields.mail
    known = [] if declared and engine.learner.encoder.has_read(declared[0]) else engine.fields
    if len(known) == 1 and not known[0].startswith(declared):
        return known[0], read_all([message])[0][1]
    if not declared:
        raise UserError("the model was not trained on mail; train spam=PATH ham=PATH")
    return declared[0], message
