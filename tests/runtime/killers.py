"""A JSON codec with faults that records can ask for, and a `streamclf` command that has it."""

import os
import signal
import sys

from streamclf.cli.main import main
from streamclf.records import codecs
from streamclf.records.decode import from_json


class Death(BaseException):
    """It stands for the end of the process: nothing in the service catches it."""


def fragile(payloads):
    if any(b'"raise"' in payload for payload in payloads):
        raise MemoryError
    if any(b'"die"' in payload for payload in payloads):
        raise Death
    if any(b'"kill"' in payload for payload in payloads):
        os.kill(os.getpid(), signal.SIGKILL)
    return from_json(payloads)


def install(monkeypatch):
    monkeypatch.setitem(codecs.CODECS, "json", "tests.runtime.killers:fragile")
    monkeypatch.setattr("streamclf.runtime.backstop._IDLE_SECONDS", (0, 0))


if __name__ == "__main__":
    codecs.CODECS["json"] = "tests.runtime.killers:fragile"
    sys.exit(main(sys.argv[1:]))
