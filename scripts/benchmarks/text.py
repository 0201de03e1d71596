"""Text from few examples, with and without a sentence encoder, and spam in disguise.

`--only` takes few, encoder, spam-encoder, evasion or languages. The last needs Django, whose
translations are its real Greek, Russian and Vietnamese.
"""

import argparse
import gettext
import importlib.util
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from scripts.benchmarks.common import per_second, print_table, public_data
from streamclf.config.sources import validate
from streamclf.engine import Engine
from streamclf.features.text.scanner import RICH
from streamclf.records.batch import Batch
from streamclf.records.decode import from_objects

ENCODER = "Xenova/all-MiniLM-L6-v2"


def _swapping(plain: str, disguised: str) -> Callable[[str], str]:
    return lambda text: text.translate(str.maketrans(plain, disguised))


def _spacing(gap: str) -> Callable[[str], str]:
    return lambda text: re.sub("[A-Za-z]{2,}", lambda word: gap.join(word[0]), text)


DISGUISES = {
    "Cyrillic look-alikes": _swapping("aceopxyisABCEHKMOPTX", "асеорхуіѕАВСЕНКМОРТХ"),  # noqa: RUF001
    "Greek look-alikes": _swapping("aiovpuABEHIKMNOPTXYZ", "αιονρυΑΒΕΗΙΚΜΝΟΡΤΧΥΖ"),  # noqa: RUF001
    "accents": _swapping("aeiouncAEIOU", "áéíöüñçÀÊÏÔÛ"),
    "s.p.a.c.i.n.g": _spacing("."),
    "s p a c i n g": lambda text: _spacing(" ")(text.replace(" ", "  ")),
    "digits for letters": _swapping("aeiosAEIOS", "4310543105"),
    "more digits": _swapping("aeilostAEILOST", "43110574311057"),
}
_GEORGIAN = {65 + case + at: 0x10D0 + at for at in range(26) for case in (0, 32)}


def _corpus(args: argparse.Namespace, name: str) -> tuple[list[str], list[str]]:
    table = pl.read_csv(public_data(args, f"text/{name}.csv.gz"))[: 1200 if args.quick else None]
    return table["text"].to_list(), table["label"].to_list()


def _engine(encoder: str | None = None) -> Engine:
    return Engine(validate({"text": {"encoder": encoder}, "fields": {"text": "text"}}))


def _examples(texts: Sequence[str], labels: Sequence[str]) -> Batch:
    return from_objects([{"text": t, "label": y} for t, y in zip(texts, labels, strict=True)])


def _teach(engine: Engine, texts: Sequence[str], labels: Sequence[str]) -> list[dict]:
    return [r for outcome in engine.learn(_examples(texts, labels)) for r in outcome.records()]


def _ask(engine: Engine, texts: Sequence[str], key: str) -> np.ndarray:
    outcomes = engine.predict(from_objects([{"text": text} for text in texts]))
    return np.array([record[key] for outcome in outcomes for record in outcome.records()])


def _percent(hits: object) -> str:
    return f"{100 * np.mean(hits):.1f}"


def _few_examples(args: argparse.Namespace) -> Iterator[list[object]]:
    texts, labels = map(np.array, _corpus(args, "banking77"))
    for size in 385, 1000:
        hits: list[list[np.ndarray]] = [[], [], []]
        for seed in range(1 if args.quick else 3):
            train, test = np.split(np.random.default_rng(seed).permutation(len(texts)), [size])
            ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
            svm = make_pipeline(ngrams, LinearSVC()).fit(texts[train], labels[train])
            hits[0].append(svm.predict(texts[test]) == labels[test])
            for column, rows in enumerate([train, train[np.argsort(labels[train])]], 1):
                _teach(engine := _engine(), texts[rows], labels[rows])
                hits[column].append(_ask(engine, texts[test], "prediction") == labels[test])
        yield [size, *map(_percent, hits)]


def _with_encoder(args: argparse.Namespace) -> Iterator[list[object]]:
    texts, labels = _corpus(args, "banking77")
    for encoder in None, ENCODER:
        engine = _engine(encoder)
        engine.warm_up()
        engine.learner.encoder.vectors.check_encoder(encoder)  # Loading it is no part of the rate.
        began = time.process_time()
        outcomes = engine.learn(_examples(texts, labels))
        rate = len(texts) / (time.process_time() - began)
        records = [record for outcome in outcomes for record in outcome.records()]
        hits = np.array([record["prediction"] for record in records]) == labels
        yield [encoder or "none", _percent(hits[:1000]), _percent(hits), per_second(rate)]
    began = time.process_time()
    engine.learner.encoder.vectors.embedder.encoder.encode(texts)
    yield ["the encoder alone", "", "", per_second(len(texts) / (time.process_time() - began))]


def _spam_with_encoder(args: argparse.Namespace) -> Iterator[list[object]]:
    for name in "sms", "enron1":
        texts, labels = _corpus(args, name)
        spam, cells = np.array(labels) == "spam", []
        for encoder in None, ENCODER:
            records = _teach(_engine(encoder), texts, labels)
            risks = np.array([record["proba"].get("spam", 0.5) for record in records])
            cells.append(
                f"{100 - 100 * roc_auc_score(spam, risks):.3f} ({((risks > 0.5) != spam).sum()})"
            )
        yield [name, *cells]


def _evasion(args: argparse.Namespace, name: str) -> dict[str, str]:
    texts, labels = _corpus(args, name)
    cut, rng, engine = len(texts) * 7 // 10, np.random.default_rng(0), _engine()
    _teach(engine, texts[:cut], labels[:cut])
    held_out = list(zip(texts[cut:], labels[cut:], strict=True))
    ham, spam = ([text for text, label in held_out if label == kind] for kind in ("ham", "spam"))

    def share(verdict: str, asked: Sequence[str]) -> float:
        return float(np.mean(_ask(engine, asked, "verdict") == verdict))

    def padded(text: str, before: int) -> str:
        good = [ham[at] for at in rng.integers(len(ham), size=3)]
        return " ".join([*good[:before], text, *good[before:]])

    shares = {
        f"Spam verdicts kept with {how}": share("spam", list(map(disguise, spam)))
        / share("spam", spam)
        for how, disguise in DISGUISES.items()
    } | {
        "Passed as ham: plain spam": share("ham", spam),
        "Passed as ham: three good texts after it": share("ham", [padded(t, 0) for t in spam]),
        "Passed as ham: three good texts around it": share("ham", [padded(t, 2) for t in spam]),
        "Passed as ham: a script never seen": share("ham", [t.translate(_GEORGIAN) for t in spam]),
        "Passed as ham: ham": share("ham", ham),
    }
    return {row: _percent(value) for row, value in shares.items()}


def _languages() -> Iterator[list[object]]:
    """Tell which part of Django a translated message is from, with and without unmasking."""
    home = Path(importlib.util.find_spec("django").origin).parent
    for language in "el", "ru", "vi":
        found = {}
        for path in sorted(home.glob(f"**/locale/{language}/LC_MESSAGES/django.mo")):
            with path.open("rb") as file:
                catalogue = gettext.GNUTranslations(file)._catalog
            found |= {text: path.parts[-5] for key, text in catalogue.items() if key and text}
        texts, labels, cells = np.array(list(found)), np.array(list(found.values())), []
        for style in RICH, None:
            hits = []
            for seed in range(5):
                order, engine = np.random.default_rng(seed).permutation(len(texts)), _engine()
                engine.learner.encoder.style = style or engine.learner.encoder.style
                records = _teach(engine, texts[order], labels[order])
                hits.append(np.array([r["prediction"] for r in records]) == labels[order])
            cells.append(_percent(hits))
        yield [language, len(texts), *cells]


def run(args: argparse.Namespace) -> None:
    if args.only in ("", "few"):
        print("banking77: accuracy in per cent on the rest, over three draws of the examples.\n")
        print_table(["Examples", "Linear SVM", "streamclf", "sorted by class"], _few_examples(args))
    if args.only in ("", "encoder"):
        print("banking77: prequential accuracy in per cent, and texts a second of CPU time.\n")
        print_table(["Encoder", "First 1,000", "All", "Rate"], _with_encoder(args))
    if args.only in ("", "spam-encoder"):
        print("1-AUC in per cent (errors).\n")
        print_table(["Corpus", "No encoder", ENCODER], _spam_with_encoder(args))
    if args.only in ("", "evasion"):
        print("The last 30% of each corpus, after learning the rest, in per cent.\n")
        sms, enron = _evasion(args, "sms"), _evasion(args, "enron1")
        print_table(["", "SMS", "Enron 1"], ([row, sms[row], enron[row]] for row in sms))
    if args.only == "languages":
        print("Prequential accuracy in per cent.\n")
        print_table(["Language", "Texts", "Words as written", "streamclf"], _languages())
