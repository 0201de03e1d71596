"""The default model as a spam filter, beside River, Vowpal Wabbit and Bogofilter.

Every filter takes a corpus once, in order, and scores each message before it learns it. Speeds are
on a corpus taken several times over, and leave out each program's start-up. Each time is the better
of two.
"""

import argparse
import json
import subprocess
import tarfile
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score, roc_curve

from scripts.benchmarks import spam_peers as peers
from scripts.benchmarks.common import (
    STREAMCLF,
    against,
    per_second,
    print_table,
    public_data,
    timed,
)
from scripts.benchmarks.spam_peers import Corpus
from streamclf.mail.headers import as_json
from streamclf.mail.mailboxes import read_mail

TARGETS = {"sms": (0.80, 75), "enron1": (0.15, 70), "spamassassin": (0.06, 50)}
"""1-AUC in per cent, and errors."""
VERDICTS_TARGET = 2, 250
BOGOFILTER_SPAM = 0.99  # Its stock cut-off.


def _corpora(args: argparse.Namespace) -> dict[str, Corpus]:
    corpora, size = {}, 200 if args.quick else None
    for name in ("sms", "enron1"):
        table = pl.read_csv(public_data(args, f"text/{name}.csv.gz"))[:size]
        corpora[name] = Corpus([t.encode() for t in table["text"]], list(table["label"] == "spam"))
    with tarfile.open(public_data(args, "text/spamassassin.tar.xz")) as archive:
        archive.extractall(args.scratch, filter="data")
    folders = [(label, args.scratch / "spamassassin" / label) for label in ("ham", "spam")]
    for name, order in ("spamassassin", "name"), ("spamassassin, by date", "date"):
        mails = list(read_mail(folders, order))[:: 30 if args.quick else 1]
        spam = [mail["label"] == "spam" for mail in mails]
        corpora[name] = Corpus([mail["mail"] for mail in mails], spam, mail=True)
    return corpora | {
        "spamassassin, a tenth of the labels": corpora["spamassassin"]._replace(every=10)
    }


def _ours(corpus: Corpus, folder: Path) -> list[dict]:
    with (folder / "events.jsonl").open("w") as events:
        for number, (message, spam) in enumerate(zip(corpus.messages, corpus.spam, strict=True)):
            label = None if number % corpus.every else "spam" if spam else "ham"
            print(json.dumps({"text": as_json(message), "label": label}), file=events)
    options = ["--set", "fields.mail=text"] if corpus.mail else []
    timed(*STREAMCLF, "replay", events.name, "--json", "--out", folder / "out.jsonl", *options)
    records = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    return [record for record in records if record["type"] == "prediction"]


def _loss(spam: np.ndarray, scores: list[float]) -> float:
    return 100 * (1 - roc_auc_score(spam, scores))


def _fewest_errors(spam: np.ndarray, scores: list[float]) -> int:
    false_alarms, caught, _ = roc_curve(spam, scores)
    return round(min(false_alarms * (~spam).sum() + (1 - caught) * spam.sum()))


def _mistakes(spam: np.ndarray, marked: np.ndarray) -> tuple[int, int]:
    return int((marked & ~spam).sum()), int((~marked & spam).sum())


def _goal(figures: tuple[float, int], target: tuple[float, int] | None) -> str:
    met = target and figures[0] <= target[0] and figures[1] <= target[1]
    return f"{target[0]:g} ({target[1]}), {'met' if met else 'SHORT'}" if target else ""


def _accuracy(corpora: dict[str, Corpus], folder: Path) -> None:
    rows, verdicts = [], []
    with ThreadPoolExecutor(2) as pool:
        bogofilters = pool.map(peers.bogofilter, corpora.values())
        linear = [(peers.river(corpus), peers.vowpal_wabbit(corpus)) for corpus in corpora.values()]
    for (name, corpus), others, bogo in zip(corpora.items(), linear, bogofilters, strict=True):
        spam, records = np.array(corpus.spam), _ours(corpus, folder)
        cells = [f"{_loss(spam, s):.3f} ({((np.array(s) > 0.5) != spam).sum()})" for s in others]
        cells.append(f"{_loss(spam, bogo):.3f} ({_fewest_errors(spam, bogo)})")
        scores = [r["proba"]["spam"] if r["prediction"] else 0.5 for r in records]
        said = np.array([str(record["prediction"]) for record in records])
        ours = _loss(spam, scores), int((said != np.where(spam, "spam", "ham")).sum())
        cells += [f"{ours[0]:.3f} ({ours[1]})", (said == "None").sum()]
        rows.append([name, *cells, _goal(ours, TARGETS.get(name))])
        ours = _mistakes(spam, np.array([record.get("verdict") == "spam" for record in records]))
        theirs = _mistakes(spam, np.array(bogo) >= BOGOFILTER_SPAM)
        goal = _goal(ours, VERDICTS_TARGET if name == "spamassassin" else None)
        verdicts.append([name, "{} ({})".format(*theirs), "{} ({})".format(*ours), goal])
    print("1-AUC in per cent (errors: at 0.5, and for Bogofilter at its best cut-off).\n")
    print_table(["Corpus", "River", "VW", "Bogofilter", "streamclf", "Abstained", "Target"], rows)
    print("Good messages marked as spam (spams not marked), at the default cut-offs.\n")
    print_table(["Corpus", "Bogofilter", "streamclf", "Target"], verdicts)


def _seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=2))


def _net(command: list[object], small: list[object], large: list[object]) -> float:
    """The seconds that the large input takes beyond the small one. A first run may compile."""
    start_up, whole = (timed(*command, *inputs, repeat=2).seconds for inputs in (small, large))
    return max(whole - start_up, 1e-3)


def _sms_speed(corpus: Corpus, folder: Path, rounds: int) -> Iterator[list[str]]:
    labels = ["spam" if spam else "ham" for spam in corpus.spam]
    table = pl.DataFrame({"text": corpus.texts(), "label": labels})
    table[:100].write_csv(few := folder / "few.csv")
    pl.concat([table] * rounds).write_csv(many := folder / "many.csv")
    count = len(table) * rounds
    ours = count / _net([*STREAMCLF, "replay", "--json"], [few], [many])
    river = len(table) / _seconds(lambda: peers.river(corpus))
    peers.write_word_sets(table[:100], folder / "few.vw")
    examples = folder / "many.vw"
    script = _seconds(lambda: peers.write_word_sets_in_python(many, examples))
    polars = _seconds(lambda: peers.write_word_sets(pl.read_csv(many), examples))
    learning = _net([*peers.vw_command(), "-d"], [folder / "few.vw"], [examples])
    for peer, rate, target in (
        ("River", river, 60),
        ("VW, tokenised by a Python script", count / (script + learning), 2),
        ("VW, tokenised by Polars", count / (polars + learning), 2),
    ):
        yield ["SMS", per_second(ours), peer, per_second(rate), against(ours / rate, target)]


def _mail_speed(corpus: Corpus, folder: Path, rounds: int) -> Iterator[list[str]]:
    bogofilter, files = peers.bogofilter_command(folder), {"ham": [], "spam": []}
    for label in files:
        (folder / label).mkdir()
    for number, (message, spam) in enumerate(zip(corpus.messages, corpus.spam, strict=True)):
        for copy in range(rounds):
            path = folder / ("spam" if spam else "ham") / f"{copy}-{number:05}.eml"
            path.write_bytes(message)
            files[path.parent.name].append(f"{path}\n".encode())
    for flag, paths in zip(("-n", "-s"), files.values(), strict=True):
        subprocess.run([*bogofilter, flag, "-b"], input=b"".join(paths[::rounds]), check=True)
    names, count = b"".join(files["ham"] + files["spam"]), len(corpus.messages) * rounds
    classify = [*bogofilter, "-b", "-T"]
    theirs = count / _seconds(lambda: subprocess.run(classify, input=names, capture_output=True))
    small = [f"{label}={paths[0].decode().strip()}" for label, paths in files.items()]
    large = [f"{label}={folder / label}" for label in files]
    ours = count / _net([*STREAMCLF, "replay", "--json", "--order", "name"], small, large)
    peer = "Bogofilter, classifying only"
    yield ["Raw mail", per_second(ours), peer, per_second(theirs), against(ours / theirs, 3)]


def run(args: argparse.Namespace) -> None:
    corpora = _corpora(args)
    if args.only in "accuracy":
        _accuracy(corpora, args.scratch)
    rows = []
    if args.only in "speed sms":
        rows += _sms_speed(corpora["sms"], args.scratch, rounds=200)
    if args.only in "speed mail":
        rows += _mail_speed(corpora["spamassassin"], args.scratch, rounds=3)
    if rows:
        print("Messages a second, classified and learned.\n")
        print_table(["Input", "streamclf", "Peer", "Its rate", "Ratio"], rows)
