"""Replay a real data set that ships with River; no set-up needed."""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from streamclf.cli import replay
from streamclf.errors import UserError

if TYPE_CHECKING:
    from streamclf.config import Config

_FILE, _LABEL = "segment.csv.zip", "category"
_ABOUT = """\
Patches of outdoor photographs: brickface, cement, foliage, grass, path, sky or window?
(Image Segmentation, by the Vision Group of the University of Massachusetts.)
The model starts empty. It predicts each patch, is scored, and only then learns the answer.
"""
_NEXT = """
Next: streamclf replay YOUR.csv --label COLUMN --report report.html"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    replay.add_output_arguments(parser)
    parser.set_defaults(load=None, fresh_scores=False, delay=0, order="date")


def data_file() -> Path:
    """Find the data set without importing River, which takes seconds."""
    river = find_spec("river")
    path = Path(river.origin).parent / "datasets" / _FILE if river and river.origin else None
    if not (path and path.exists()):
        raise UserError("the demo's data comes with River; run `pip install river`")
    return path


def run(args: argparse.Namespace, config: Config) -> int:
    from streamclf.config.files import FilesConfig

    args.files = [str(data_file())]
    fields = config.fields.model_copy(update={"label": _LABEL})
    config = config.model_copy(update={"fields": fields, "files": FilesConfig()})
    narrate = not args.json and Path("-") not in (args.out, args.report)
    if narrate:
        print(_ABOUT, flush=True)
    status = replay.run(args, config, title="Image Segmentation")
    if narrate:
        print(_NEXT)
    return status
