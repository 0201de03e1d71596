"""How long a user waits for the first answer."""

import argparse
from collections.abc import Iterator

from scripts.benchmarks.common import STREAMCLF, print_table, timed


def _rows(args: argparse.Namespace) -> Iterator[list[str]]:
    cache = ["env", f"NUMBA_CACHE_DIR={args.scratch}"] if not args.quick else []
    for name, arguments, repeat, most in [
        ("`--help`", ["--help"], 5, 0.3),
        ("`demo`, first run, with compiling", ["demo"], 1, 30),
        ("`demo`, later runs", ["demo"], 3, 3),
    ]:
        if args.quick and "compiling" in name:
            continue
        seconds = timed(*cache, *STREAMCLF, *arguments, repeat=repeat).seconds
        yield [name, f"{seconds:.2f} s", f"{most} s, {'met' if seconds <= most else 'SHORT'}"]


def run(args: argparse.Namespace) -> None:
    print_table(["Command", "Time", "Target"], _rows(args))
