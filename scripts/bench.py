#!/usr/bin/env python3
"""Run streamclf beside its peers and print the results as Markdown."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent


def topics() -> list[str]:
    """The modules in benchmarks/ that define `run`, found without importing their peers."""
    modules = sorted((SCRIPTS / "benchmarks").glob("*.py"))
    return [path.stem for path in modules if "\ndef run(" in path.read_text(encoding="utf-8")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="+", choices=[*topics(), "all"], help="what to measure")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="public data, in DIR/streams and DIR/text"
    )
    parser.add_argument("--quick", action="store_true", help="small inputs: only checks it runs")
    parser.add_argument("--only", default="", metavar="WORD", help="only the rows named so")
    args = parser.parse_args()
    sys.path.insert(0, str(SCRIPTS.parent))
    for topic in topics() if "all" in args.topics else args.topics:
        print(f"## {topic}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="streamclf-bench-") as scratch:
            args.scratch = Path(scratch)
            importlib.import_module(f"scripts.benchmarks.{topic}").run(args)


if __name__ == "__main__":
    main()
