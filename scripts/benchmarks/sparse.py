"""Compares the classifiers with River's MultinomialNB behind BagOfWords and TF-IDF.

    python scripts/benchmarks/sparse.py DATA [ROWS]

DATA has text/sms.csv.gz, text/enron1.csv.gz and text/banking77.csv.gz. Each is shuffled, and every
message is predicted and then learned.
"""

import sys
import time
from pathlib import Path

import pandas as pd
from river import feature_extraction, naive_bayes

import streamclf

MODELS = naive_bayes.MultinomialNB, streamclf.NaiveBayes, streamclf.WindowKNN, streamclf.Blend


def vectors(texts, extractor):
    for text in texts:
        extractor.learn_one(text)
        yield extractor.transform_one(text)


def progressive(model, xs, ys):
    """Give the accuracy, and the events for each second of CPU time."""
    began, right = time.process_time(), 0
    for x, y in zip(xs, ys, strict=True):
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    return right / len(ys), len(ys) / (time.process_time() - began)


def main(data, rows=3000):
    for name in ("sms", "enron1", "banking77"):
        table = pd.read_csv(Path(data) / "text" / f"{name}.csv.gz").dropna()
        table = table.sample(frac=1, random_state=0)[: int(rows)]
        for extractor in (feature_extraction.BagOfWords, feature_extraction.TFIDF):
            xs, ys = list(vectors(table["text"], extractor())), list(table["label"])
            print(f"{name:10}{extractor.__name__:11}", end="")
            for model in MODELS:
                progressive(model(), xs[:50], ys[:50])  # This compiles the kernels.
                accuracy, rate = progressive(model(), xs, ys)
                print(f"  {model.__name__} {accuracy:.1%} {rate:6,.0f}/s", end="", flush=True)
            print()


if __name__ == "__main__":
    main(*sys.argv[1:])
