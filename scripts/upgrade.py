"""Upgrade a service under load, from an older release to this checkout, on a real broker.

    python scripts/upgrade.py --old /path/to/old/bin/streamclf --shards 3
    python scripts/upgrade.py --old /path/to/old/bin/streamclf --shards 3 --rolling

The old workers are killed with kill -9 and new ones take over their topics. With --rolling the two
versions overlap, and an old worker may either carry on or exit with a message. The checks are those
of faults.py: nothing is lost or doubled, and every shard has learned each label once.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts import broker as kafka
from scripts.faults import PATIENCE_SECONDS, Trial
from scripts.rig import Process, Rig, until

WORKERS = 2
BEFORE = ["carry_on", "await_snapshot", "carry_on"]
AT_ONCE = [*BEFORE, "replace_all", "carry_on", "crash_new", "carry_on"]
ROLLING = [
    *BEFORE,
    *["add_new", "retire_old"] * WORKERS,
    # An old worker comes back, reads what the new ones wrote, and is then the only one left.
    *["add_old", "crash_new", "retire_old", "carry_on"],
]


class OldWorker(Process):
    """`serve` of another installation, which must not see this checkout."""

    def __init__(self, executable: str, settings: Mapping[str, object], log: Path) -> None:
        self.log = log
        command = [executable, "serve", *(f"--set={k}={v}" for k, v in settings.items())]
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        with log.open("wb") as file:
            self.popen = subprocess.Popen(command, stdout=file, stderr=file, env=environment)


class Upgrade:
    """The steps of an upgrade. `Trial` takes each while it sends events, as it does a fault."""

    def __init__(self, rig: Rig, executable: str) -> None:
        self.rig, self.executable = rig, executable
        self.old: list[Process] = []
        self.new: list[Process] = []
        self._old_started = 0
        self._overlapped = False

    @property
    def workers(self) -> list[Process]:
        return self.old + self.new

    def close(self) -> None:
        for worker in self.old:
            worker.kill()

    def carry_on(self) -> None:
        pass

    def await_snapshot(self) -> None:
        def saved() -> bool:
            self.check_alive()
            lines = [line for worker in self.old for line in worker.logged("snapshot saved")]
            return len({line["shard"] for line in lines}) == self.rig.settings["kafka.shards"]

        until(saved, PATIENCE_SECONDS)

    def replace_all(self) -> None:
        while self.old:
            self.old.pop().kill()
        for _ in range(WORKERS):
            self.add_new()

    def add_old(self) -> None:
        self._old_started += 1
        log = self.rig.home / f"{self.rig.name}-old-{self._old_started}.log"
        self.old.append(worker := OldWorker(self.executable, self.rig.settings, log))
        self._await_joining(worker)

    def add_new(self) -> None:
        self._overlapped |= bool(self.old)
        self.new.append(worker := self.rig.start("serve"))
        self._await_joining(worker)

    def retire_old(self) -> None:
        if self.old:
            (worker := self.old.pop(0)).popen.terminate()
            if worker.popen.wait(PATIENCE_SECONDS):
                self._accept_exit(worker)

    def crash_new(self) -> None:
        """They come back once any old worker has had its turn with all the shards."""
        while self.new:
            self.new.pop().kill()

        def tried() -> bool:
            self.check_alive()
            assigned = [worker.logged("shards assigned")[-1]["shards"] for worker in self.old]
            return not self.old or sum(map(len, assigned)) == self.rig.settings["kafka.shards"]

        until(tried, PATIENCE_SECONDS)
        for _ in range(WORKERS):
            self.add_new()

    def check_alive(self) -> None:
        for worker in self.new:
            if worker.popen.poll() is not None:
                raise _exited("a new", worker)
        for worker in [worker for worker in self.old if worker.popen.poll() is not None]:
            self.old.remove(worker)
            self._accept_exit(worker)

    def _await_joining(self, worker: Process) -> None:
        def joined() -> bool:
            self.check_alive()
            return worker not in self.workers or bool(worker.logged("shards assigned"))

        until(joined, PATIENCE_SECONDS)

    def _accept_exit(self, worker: Process) -> None:
        """An old worker may give up once it has met a new one, if it says why."""
        message = worker.output().rstrip().rpartition("\n")[2]
        if not (self._overlapped and message.startswith("streamclf: ")):
            raise _exited("an old", worker)
        print(f"an old worker exited with: {message}")


def _exited(which: str, worker: Process) -> AssertionError:
    status, output = worker.popen.returncode, worker.output()[-3000:]
    return AssertionError(f"{which} worker exited with {status}:\n{output}")


def run(rig: Rig, trial: Trial, executable: str, steps: Sequence[str]) -> None:
    with closing(Upgrade(rig, executable)) as upgrade:
        for _ in range(WORKERS):
            upgrade.add_old()
        trial.run(upgrade, steps)
        trial.check()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--old", required=True, help="the older release's streamclf executable")
    parser.add_argument("--rolling", action="store_true", help="let old and new workers overlap")
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument(
        "--model",
        default="auto",
        choices=("auto", "nb", "knn"),
        help="with one shard, both versions must give this model's predictions byte for byte",
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave logs and topics here")
    args = parser.parse_args()
    if not (executable := shutil.which(args.old)):
        parser.error(f"{args.old} is not an executable")
    with tempfile.TemporaryDirectory() as scratch:
        home = args.keep or Path(scratch)
        with (
            kafka.running(home, jvm=kafka.SHORT_LIVED) as (broker,),
            closing(Rig(broker.address, home)) as rig,
        ):
            trial = Trial(rig, args.events, args.shards, random.Random(args.seed))
            rig.settings["model"] = args.model
            del rig.settings["fields.labeller"]  # The first release lacks it.
            run(rig, trial, executable, ROLLING if args.rolling else AT_ONCE)


if __name__ == "__main__":
    main()
