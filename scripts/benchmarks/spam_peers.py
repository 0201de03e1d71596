"""River, Vowpal Wabbit and Bogofilter as online filters: each scores a message, then learns it."""

import csv
import re
import shutil
import subprocess
import tempfile
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl
from river import feature_extraction, naive_bayes

from scripts.benchmarks.common import python_peer, timed
from streamclf.mail.parsing import read_all

_WORD = r"\w+|[$£€!%]"


class Corpus(NamedTuple):
    messages: list[bytes]
    spam: list[bool]
    mail: bool = False
    every: int = 1
    """One message in so many is learned."""

    def texts(self) -> list[str]:
        """For the peers that cannot read mail: its text, and its headers' words by header."""
        if not self.mail:
            return [message.decode() for message in self.messages]
        return [_flatten(headers, body) for headers, body in read_all(self.messages)]


def _flatten(headers: bytes, body: bytes) -> str:
    words = [body.decode(errors="replace")]
    for line in re.split(r"\n(?![ \t])", headers.decode(errors="replace")):
        name, _, value = line.partition(":")
        words += [f"{name.replace('-', '_')}_{word}" for word in re.findall(r"\w+", value)]
    return " ".join(words)


def river(corpus: Corpus) -> list[float]:
    words, model, scores = feature_extraction.BagOfWords(), naive_bayes.MultinomialNB(), []
    for number, (text, spam) in enumerate(zip(corpus.texts(), corpus.spam, strict=True)):
        bag = words.transform_one(text)
        scores.append(model.predict_proba_one(bag).get(True, 0.0))
        if number % corpus.every == 0:
            model.learn_one(bag, spam)
    return scores


def vw_command() -> list[object]:
    options = ["--quiet", "--loss_function", "logistic", "--link", "logistic", "-l", 2, "-b", 22]
    return [python_peer("vw", "vowpalwabbit"), "-m", "vowpalwabbit", *options]


def write_word_sets(table: pl.DataFrame, path: Path) -> None:
    """VW's input from the columns `text` and `label`, which is null for a message not learned."""
    label = pl.col("label").replace_strict({"spam": "1", "ham": "-1"}, default="")
    words = pl.col("text").str.to_lowercase().str.extract_all(_WORD)
    line = pl.format("{} | {}", label, words.list.unique(maintain_order=True).list.join(" "))
    lines = table.lazy().select(line).collect(engine="streaming")
    lines.write_csv(path, include_header=False, quote_style="never")


def write_word_sets_in_python(source: Path, path: Path) -> None:
    """The same from a CSV file, as a script of the usual kind does it."""
    words = re.compile(_WORD).findall
    with source.open(newline="") as table, path.open("w") as lines:
        for text, label in islice(csv.reader(table), 1, None):
            unique = " ".join(dict.fromkeys(words(text.lower())))
            lines.write(f"{1 if label == 'spam' else -1} | {unique}\n")


def vowpal_wabbit(corpus: Corpus) -> list[float]:
    labels = [
        None if number % corpus.every else "spam" if spam else "ham"
        for number, spam in enumerate(corpus.spam)
    ]
    with tempfile.TemporaryDirectory() as folder:
        examples, scores = Path(folder, "examples"), Path(folder, "scores")
        write_word_sets(pl.DataFrame({"text": corpus.texts(), "label": labels}), examples)
        timed(*vw_command(), "-d", examples, "-p", scores)
        return list(map(float, scores.read_text().split()))


def bogofilter_command(folder: Path | str) -> list[str]:
    if not shutil.which("bogofilter"):
        raise SystemExit("this benchmark needs Bogofilter: apt install bogofilter")
    return ["bogofilter", "-C", "--db-transaction=no", "-d", str(folder)]


def bogofilter(corpus: Corpus) -> list[float]:
    scores = []
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as db:
        command = bogofilter_command(db)
        for number, (message, spam) in enumerate(zip(corpus.messages, corpus.spam, strict=True)):
            message = message if corpus.mail else b"\n" + message
            asked = subprocess.run([*command, "-TT"], input=message, capture_output=True)
            scores.append(float(asked.stdout or 0.5))  # It has no answer before its first lesson.
            if number % corpus.every == 0:
                subprocess.run([*command, "-s" if spam else "-n"], input=message, check=True)
    return scores
