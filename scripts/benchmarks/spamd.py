"""Mail through `spamc`, one process a mail, beside SpamAssassin's `spamd` and `streamclf filter`.

Both servers have learned the same mails, and `spamd` has only its Bayes rules and no network tests.
Two clients run at a time. It needs Debian's spamc and spamd.
"""

import argparse
import os
import shutil
import subprocess
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts.benchmarks.common import (
    ENVIRONMENT,
    STREAMCLF,
    per_second,
    print_table,
    public_data,
    timed,
)
from scripts.broker import free_ports

BAYES_RULES = Path("/usr/share/spamassassin/23_bayes.cf")
PLUGINS = "".join(f"loadplugin Mail::SpamAssassin::Plugin::{p}\n" for p in ("Check", "Bayes"))


def _spamc(port: int) -> list[str]:
    return ["spamc", "-x", "-d", "127.0.0.1", "-p", str(port), "-s", "9999999"]


def _is_ready(port: int) -> bool:
    """`spamc` takes a refusal for an answer too."""
    return subprocess.run([*_spamc(port), "-K"], capture_output=True).stdout.endswith(b" 0\n")


@contextmanager
def _serving(command: list[object], option: str) -> Iterator[list[str]]:
    """Start a server, whose `option` takes a port, and give the command of its client."""
    [port] = free_ports(1)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command), f"{option}{port}"], env=ENVIRONMENT, **quiet) as run:
        try:
            while not _is_ready(port) and run.poll() is None:
                time.sleep(0.3)
            yield [*_spamc(port), "-y"]
        finally:
            run.terminate()


def _rate(client: list[object], mails: list[Path], expected: str) -> float:
    """Give the mails a second, and check that most answers hold the `expected` word."""
    loop = f'for mail; do {" ".join(map(str, client))} < "$mail"; done; true'
    start = time.perf_counter()
    shells = [
        subprocess.Popen(["sh", "-c", loop, "sh", *half], stdout=subprocess.PIPE, env=ENVIRONMENT)
        for half in (mails[::2], mails[1::2])
    ]
    answers = b"".join(shell.communicate()[0] for shell in shells)
    seconds = time.perf_counter() - start
    assert answers.count(expected.encode()) > 0.9 * len(mails), answers[:200]
    return len(mails) / seconds


def _spamassassin(folder: Path, taught: dict[str, Path]) -> list[object]:
    rules = folder / "rules"
    rules.mkdir()
    shutil.copy(BAYES_RULES, rules)
    (rules / "init.pre").write_text(PLUGINS)
    settings = f"bayes_path {rules}/bayes\nbayes_file_mode 0777\nbayes_auto_learn 0\n"
    (rules / "local.cf").write_text(settings + "bayes_min_ham_num 20\nbayes_min_spam_num 20\n")
    paths = ["--local", f"--configpath={rules}", f"--siteconfigpath={rules}"]
    for label, mails in taught.items():
        timed("sa-learn", *paths, f"--prefspath={rules}/prefs", f"--{label}", mails)
    folder.chmod(0o755)
    rules.chmod(0o777)
    user = ["--username=nobody"] if os.geteuid() == 0 else []
    return ["spamd", *paths, *user, "--nouser-config", "--syslog=null", "--min-children=2"]


def run(args: argparse.Namespace) -> None:
    folder, count = args.scratch, 100 if args.quick else 1000
    with tarfile.open(public_data(args, "text/spamassassin.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    mails = sorted(folder.glob("spamassassin/*/*"), key=lambda path: path.name)
    taught, asked = {label: folder / label for label in ("ham", "spam")}, mails[count : 2 * count]
    for mail in mails[:count]:
        taught[mail.parent.name].mkdir(exist_ok=True)
        shutil.copy(mail, taught[mail.parent.name])
    model = folder / "spam.model"
    timed(
        *STREAMCLF, "train", *(f"{name}={path}" for name, path in taught.items()), "--save", model
    )
    service = [*STREAMCLF, "serve", "--load", model, f"--set=state.dir={folder}/state"]
    with _serving([*service, "--set=http.port=0"], "--set=spamd.port=") as client:
        _rate(client, mails[:20], "STREAMCLF")
        ours = _rate(client, asked, "STREAMCLF")
    with _serving(_spamassassin(folder, taught), "--listen=127.0.0.1:") as client:
        peers = {"SpamAssassin's spamd, Bayes rules only": _rate(client, asked, "BAYES")}
    command = [*STREAMCLF, "filter", model]
    _rate(command, asked[:2], "probability")
    peers["streamclf filter MODEL"] = _rate(command, asked[:10], "probability")
    rows = [
        [per_second(ours), name, per_second(r), f"{ours / r:.1f}x"] for name, r in peers.items()
    ]
    print_table(["spamc to streamclf, mails/s", "Peer", "Its rate", "Ratio"], rows)
