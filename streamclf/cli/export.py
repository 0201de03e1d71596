"""Save a service's model and waiting events to a file, even while it runs.

`serve --load MODEL` seeds a new service from the file. With Kafka the file also holds the input
offsets, so the new service resumes the same topics where this one stood.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamclf.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="MODEL", help="the file to write")


def run(args: argparse.Namespace, config: "Config") -> int:
    if config.kafka.bootstrap_servers:
        import asyncio

        from streamclf.kafka.merge import merge_shards

        state = asyncio.run(merge_shards(config))
        engine, extra = state.engine, state.progress.to_extra()
    else:
        from streamclf.runtime.local import recover

        engine, extra = recover(config), {}
    engine.snapshot(extra).save(args.file)
    events = engine.metrics()["events"]
    print(f"exported {config.name} to {args.file}, after {events:,} events", file=sys.stderr)
    return 0
