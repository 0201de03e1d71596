"""A small table for the commands to read, and a parser of what they write."""

import json

import numpy as np

HEADER = "x,y,colour,label\n"


def rows(count, seed=0):
    """Make lines for `HEADER`, in which `x` tells the two classes apart."""
    rng = np.random.default_rng(seed)
    kinds, colours = rng.integers(2, size=count), rng.choice(["red", "007", "NA"], count)
    return [
        f"{rng.normal(3 * kind)},{rng.normal():.3f},{colour},{'ab'[kind]}\n"
        for kind, colour in zip(kinds, colours, strict=True)
    ]


def parsed(text, kind):
    """Give the records of one type in JSON Lines."""
    return [record for record in map(json.loads, text.splitlines()) if record["type"] == kind]
