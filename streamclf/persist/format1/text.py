"""Format 1 of the text model."""

from numpy.lib.recfunctions import repack_fields

from streamclf.persist.format1.arrays import Arrays, renamed, under
from streamclf.persist.format1.stacker import migrate_stacker
from streamclf.persist.state import State

_MEMBERS = "prior", "counts", "hard", "linear", "hard_headers", "linear_headers", "similar", "copy"


def migrate_text(arrays: Arrays) -> State:
    entries = renamed(arrays["entries"], energy="squared_gradients", size="length")
    features = repack_fields(entries[["key", "seen", "last", "squared_gradients", "length"]])
    return State(
        parameters={"window": 4096},
        arrays={
            "features": features,
            "cells": arrays["cells"],
            "examples": arrays["examples"],
            "bias": arrays["bias"],
            "word_totals": arrays["words"],
            "hard_totals": arrays["hard"],
            "window": arrays["window"],
            "progress": arrays["clock"],
        },
        parts={"stacker": migrate_stacker(under("stacker", arrays), _MEMBERS, ["text"])},
    )
