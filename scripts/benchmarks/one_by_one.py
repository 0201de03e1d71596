"""Test, then train, one Python dict at a time; prints the events a second.

Usage: python -m scripts.benchmarks.one_by_one LIBRARY MODEL FILE [--parse]
With --parse, reading the file is timed too.
"""

import sys
import time

from river import naive_bayes, neighbors, stream

import streamclf

MODELS = {
    ("river", "nb"): naive_bayes.GaussianNB,
    ("river", "knn"): lambda: neighbors.KNNClassifier(
        5, neighbors.LazySearch(window_size=1000), weighted=False
    ),
    ("streamclf", "nb"): lambda: streamclf.NaiveBayes(),
    ("streamclf", "knn"): lambda: streamclf.WindowKNN(k=5, window=1000),
}
WARM_UP = 1000  # Fills the window, and loads the kernels.


def main(library: str, name: str, path: str, parse: str = "") -> None:
    with open(path) as file:
        features = file.readline().split(",")[:-1]
    events = stream.iter_csv(path, target="label", converters=dict.fromkeys(features, float))
    model = MODELS[library, name]()
    for count, (x, y) in enumerate(events if parse else list(events)):
        if count == WARM_UP:
            start = time.perf_counter()
        model.predict_proba_one(x)
        model.learn_one(x, y)
    print((count + 1 - WARM_UP) / (time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
