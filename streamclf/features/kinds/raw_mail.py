"""A raw message is a text whose headers count apart from its body."""

from streamclf.features import roles
from streamclf.features.kinds import FieldKind
from streamclf.mail.parsing import read_all

MAIL = FieldKind(roles.TEXT, split=read_all)

read_all([b"Content-Type: text/html\n\n<p>"])  # Its kernel is compiled now, not while a mail waits.
