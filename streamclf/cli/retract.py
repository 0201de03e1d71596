"""What `undo` and `erase` share: each works on a model file, or asks a service."""

import argparse
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamclf.cli.arguments import is_url

if TYPE_CHECKING:
    from streamclf.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="MODEL", help="a model file, or the URL of a service")
    parser.add_argument(
        "--event", action="append", default=[], metavar="ID", help="an event's id; repeatable"
    )
    parser.add_argument("--tenant", metavar="NAME", help="only this tenant's; an id needs one")
    parser.add_argument("--dry-run", action="store_true", help="count, and change nothing")


def run(kind: str, criteria: dict[str, Any], args: argparse.Namespace, config: "Config") -> int:
    """Carry out a request, and print its record."""
    criteria = criteria | {"tenant": args.tenant}
    if is_url(args.target):
        from streamclf.web.client import Client

        with Client(args.target, config.http.secret()) as client:
            body = json.dumps(criteria | {"dry_run": args.dry_run})
            record = client.request(f"/{kind}", body.encode())
    else:
        record = _on_file(Path(args.target).expanduser(), kind, criteria, args.dry_run)
    print(_sentence(record), file=sys.stderr)
    print(json.dumps(record))
    return 0


def _on_file(path: Path, kind: str, criteria: dict[str, Any], dry_run: bool) -> Mapping[str, Any]:
    from contextlib import nullcontext

    from streamclf.config import Config
    from streamclf.engine import Engine
    from streamclf.engine.retraction.requests import Erase, Undo
    from streamclf.persist.atomic import changing
    from streamclf.persist.snapshot import Snapshot

    with nullcontext() if dry_run else changing(path.resolve(strict=True)):
        snapshot = Snapshot.load(path)
        engine = Engine.restore(snapshot, Config(), adopt=True)
        request = (Undo.of if kind == "undo" else Erase.of)(engine.config.fields, **criteria)
        record = engine.retractions.carry_out(request, dry_run)
        if not dry_run:
            engine.snapshot(snapshot.extra).save(path)
    return record


def _sentence(record: Mapping[str, Any]) -> str:
    labels, events = (
        f"{record[n]:,} {n[:-1] if record[n] == 1 else n}" for n in ("labels", "events")
    )
    if record["type"] == "undo":
        return f"{'would take' if record['dry_run'] else 'took'} back {labels} of {events}"
    return f"{'would erase' if record['dry_run'] else 'erased'} {events} and {labels}"
