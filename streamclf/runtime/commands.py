"""The steps of an undo or an erasure as entries of a journal, so that each happens exactly once."""

import logging
from functools import cache

import msgspec

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.engine.retraction.requests import Erase, Record, Request, Undo
from streamclf.records.decode import from_objects
from streamclf.results import Outcome

log = logging.getLogger(__name__)


class Begin(msgspec.Struct, tag=True):
    request: Request
    shard: int = 0


class Finish(msgspec.Struct, tag=True):
    """The model that has been learned again takes over."""


def encode(command: Begin | Finish) -> bytes:
    return msgspec.msgpack.encode(command)


def run(engine: Engine, encoded: bytes) -> Outcome:
    command = msgspec.msgpack.decode(encoded, type=Begin | Finish)
    if isinstance(command, Finish):
        return Outcome(retractions=engine.retractions.finish())
    return Outcome(replication=engine.retractions.begin(command.request, command.shard))


def announce(record: Record) -> None:
    """Write the log line of a request that has been carried out."""
    counts = {"labels": record["labels"], "events": record["events"]}
    log.info("undo done" if record["type"] == "undo" else "erasure done", extra=counts)


@cache
def warm_up(model: str) -> None:
    """Compile or load the kernels, so that the engine's thread does not stop to do it."""
    engine = Engine(Config(model=model))
    engine.process(from_objects([{"id": n, "x": n, "label": n % 2} for n in range(4)]))
    engine.retractions.carry_out(Undo.of(engine.config.fields, ids=[0]))
    engine.retractions.carry_out(Erase.of(engine.config.fields, {"x": 1}, ()))
