import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import neighbors as river_neighbors
from scipy.stats import entropy
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.knn import indexes, inverted_index
from tests.models import naive
from tests.models.driver import Driver, blobs, examples_of, mixed, rows_of

METRICS = [
    {"metric": name} for name in ("euclidean", "manhattan", "chebyshev", "cosine", "hamming")
]
METRICS += [{"metric": "minkowski", "p": p} for p in (1.5, 3, 40)]
each_metric = pytest.mark.parametrize("metric", METRICS, ids=str)


def ids(driver, event):
    return [int(neighbour["id"]) for neighbour in driver.explain(event)["neighbors"]]


@each_metric
@pytest.mark.parametrize("scale", ["standard", "minmax", "none"])
def test_mixed_events_match_the_slow_version(metric, scale, rng):
    weights = {"size": 2.0, "colour": 0.5, "stamp": 0.0}
    driver = Driver(
        "knn", 3, k=7, window=100, scale=scale, weights=weights, text_weight=3, **metric
    )
    for count in (1, 4, 60, 170):
        driver.learn(mixed(rng, count))
        first = max(len(driver.examples) - 100, 0)
        for event, _ in mixed(rng, 5):
            expected = naive.distances(driver.examples, event, driver.config.knn)
            found = driver.explain(event)["neighbors"]
            distances = [neighbour["distance"] for neighbour in found]
            assert_allclose(distances, np.sort(expected)[:7], atol=1e-6)
            assert_allclose(distances, expected[[int(n["id"]) - first for n in found]], atol=1e-6)


@each_metric
@pytest.mark.parametrize("scale", ["standard", "none"])
def test_ruling_out_by_approximation_loses_no_neighbour(metric, scale, rng):
    """With k as large as the window nothing is ruled out."""
    for offset, unit in (1e12, 1e-2), (0, 1e-42), (0, 1e26), (1, 1e-9), (0, 1.0):
        table = offset + unit * rng.integers(0, 40, (300, 3)) * rng.choice([1, 7], (300, 3))
        table[rng.integers(300, size=4), rng.integers(3, size=4)] = 1e30, -1e30, 1e20, 0
        table[0, 0] = 1e15
        lists = []
        for k in (4, 200):
            driver = Driver("knn", k=k, window=200, scale=scale, **metric)
            steps = driver.steps([(PREDICT | LEARN, row, 0, 0, 0) for row in rows_of(table)])
            lists.append(driver.model.neighbours(steps)[["distance", "age"]][:, :4])
        assert_array_equal(*lists)


@pytest.mark.parametrize("k", [1, 5, 40])
def test_ties_go_to_the_newer_example(k, rng):
    table = rng.integers(0, 3, (150, 3)).astype(float)
    for metric, order in ("euclidean", 2), ("hamming", 0):
        driver = Driver("knn", k=k, window=90, scale="none", metric=metric)
        driver.learn(examples_of(table, np.zeros(150, int)))
        for point in rng.integers(0, 4, (10, 3)).astype(float):
            newest_first = np.linalg.norm(table[:59:-1] - point, order, axis=1)
            expected = 149 - np.argsort(newest_first, kind="stable")[:k]
            assert ids(driver, rows_of([point])[0]) == expected.tolist()


@pytest.mark.parametrize("metric", [m for m in METRICS if m["metric"] != "hamming"], ids=str)
@pytest.mark.parametrize(
    ("scale", "scaler", "vote", "weights"),
    [
        ("standard", StandardScaler(), "majority", "uniform"),
        ("minmax", MinMaxScaler(), "inverse", "distance"),
        (
            "none",
            StandardScaler(with_mean=False, with_std=False),
            "inverse_square",
            lambda d: d**-2,
        ),
    ],
    ids=["standard", "minmax", "none"],
)
def test_numbers_match_scikit_learn(metric, scale, scaler, vote, weights, rng):
    table, labels = blobs(rng, 330)
    driver = Driver("knn", 3, scale=scale, vote=vote, **metric)
    driver.learn(examples_of(table[:300], labels[:300]))
    scaled = scaler.fit(table[:300]).transform(table)
    peer = KNeighborsClassifier(weights=weights, algorithm="brute", **metric)
    expected = peer.fit(scaled[:300], labels[:300]).predict_proba(scaled[300:])
    assert_allclose(driver.predict(*rows_of(table[300:])), expected, atol=1e-7)


def test_a_stream_matches_river(rng):
    examples = examples_of(*blobs(rng, 300, classes=2))
    driver = Driver("knn", window=50, scale="none")
    driver.stream(examples)
    peer = river_neighbors.KNNClassifier(5, river_neighbors.LazySearch(50), weighted=False)
    expected = []
    for event, label in examples:
        expected.append(peer.predict_one(event))
        peer.learn_one(event, label)
    assert driver.choices[5:] == expected[5:]


def test_a_tied_vote_goes_to_the_nearer_neighbour():
    driver = Driver("knn", k=2)
    driver.learn([({"x": 0.0}, 0), ({"x": 3.0}, 1)])
    assert [driver.choose({"x": x}) for x in (1.0, 2.0, 1.5)] == [0, 1, 1]


def test_exact_matches_share_a_weighted_vote():
    driver = Driver("knn", 3, vote="inverse")
    driver.learn([({"x": 1.0}, 0), ({"x": 1.0}, 1), ({"x": 1.0}, 1), ({"x": 1.001}, 2)])
    assert_allclose(driver.predict({"x": 1.0}), [[1 / 3, 2 / 3, 0]])


def test_a_correction_reaches_the_newest_example_with_its_id_only():
    driver = Driver("knn", k=1, window=3)
    driver.run([(LEARN, {"x": float(x)}, 0, 0, key) for x, key in enumerate([1, 2, 3, 2])])
    driver.run([(CORRECT, {"x": 3.0}, 1, 0, 2), (CORRECT, {"x": 0.0}, 1, 0, 1)])
    assert [driver.choose({"x": x}) for x in (1.0, 2.0, 3.0)] == [0, 0, 1]


def test_the_window_stays_its_size_under_endless_words():
    driver = Driver("knn", k=1, window=20)
    driver.learn([({"text": [f"w{n}-{m}" for m in range(300)]}, n % 2) for n in range(200)])
    assert len(driver.state().arrays["tokens"]) == 20 * 300
    assert len(inverted_index.in_use(driver.model._texts, 20)[0]) <= (20 + 64) * 300
    assert ids(driver, {"text": ["w190-7", "w3-1", "w3-2"]}) == [190]


def test_a_huge_window_takes_room_only_as_it_fills():
    driver = Driver("knn", k=1, window=99_999_999, search="scan")
    driver.stream([({"x": float(n)}, n % 2) for n in range(1100)])
    assert ids(driver, {"x": 3.2}) == [3]


def test_a_weight_for_no_field_is_reported():
    driver = Driver("knn", weights={"x": 2, "hieght": 3})
    driver.learn([({"x": 1.0, "height": 2.0}, 0)])
    assert "'hieght'" in driver.model.report()["warnings"][0]
    assert driver.model.describe(driver)["fields"]["x"]["weight"] == 2


@pytest.mark.parametrize("metric", [m for m in METRICS if m["metric"] != "cosine"], ids=str)
def test_the_trees_find_what_the_scan_finds(metric, monkeypatch, rng):
    monkeypatch.setattr(indexes, "TREES_FROM", 100)
    monkeypatch.setattr(indexes, "MAX_UNINDEXED", 70)
    monkeypatch.setattr(indexes, "MAX_VISITED_SHARE", np.inf)
    examples = mixed(rng, 4000, text=False)
    for number, (event, _) in enumerate(examples):
        event["drift"] = 1e30 if number % 500 == 0 else number * rng.random()
    lists = []
    for search in ("scan", "auto"):
        driver = Driver("knn", 3, window=1500, search=search, **metric)
        steps = driver.steps([(PREDICT | LEARN, event, label, 0, 0) for event, label in examples])
        lists.append(driver.model.neighbours(steps._replace(head=steps.head[:3000])))
        driver.model.forget(driver.columns("grade"), [2])
        lists.append(driver.model.neighbours(steps._replace(head=steps.head[3000:])))
    assert len(driver.model._indexes.trees.roots) > 0
    assert_array_equal(np.concatenate(lists[:2]), np.concatenate(lists[2:]))


@pytest.mark.parametrize(("features", "indexed"), [(2, True), (30, False)])
def test_the_trees_are_kept_only_where_they_help(features, indexed, monkeypatch, rng):
    monkeypatch.setattr(indexes, "TREES_FROM", 4000)
    monkeypatch.setattr(indexes, "MAX_UNINDEXED", 100)
    examples = examples_of(rng.normal(size=(4300, features)), np.zeros(4300, int))
    driver = Driver("knn", window=4000)
    driver.learn(examples[:4000])
    driver.stream(examples[4000:])
    assert bool(len(driver.model._indexes.trees.roots)) == indexed


def test_only_the_first_different_words_of_a_long_text_count():
    words = [f"w{n // 2}" for n in range(3000)]
    driver = Driver("knn", k=1)
    driver.learn([({"text": words}, 0)])
    assert driver.explain({"text": words[:2048]})["neighbors"][0]["distance"] == 0


@pytest.mark.parametrize("scale", ["standard", "minmax", "none"])
@pytest.mark.parametrize("features", [17, 150])
def test_quantising_loses_no_neighbour(features, scale, monkeypatch, rng):
    table = rng.normal(size=(400, 3)).round(1) @ rng.normal(size=(3, features))
    table[:, 0] += 1e12 + np.arange(400) ** 2 / 1e5
    table[:, 1] = np.arange(400) % 130 == 129
    table[[150, 300, 301]] *= [[1e9], [-50], [50]]
    events = rows_of(table)
    del events[270]["x5"]
    lists = []
    for columns in (16, 1000):
        monkeypatch.setattr(indexes, "QUANTISE_FROM", columns)
        driver = Driver("knn", window=100, scale=scale, weights={"x2": 3})
        steps = driver.steps([(PREDICT | LEARN, event, 0, 0, 0) for event in events])
        lists.append(driver.model.neighbours(steps))
        assert driver.model._search.query[0].prefilled == (columns == 16)
    assert_array_equal(*lists)


def test_weighted_words_match_the_slow_version(rng):
    driver = Driver("knn", 3, k=7, window=100, weigh_words=True)
    for count in (60, 170):
        texts = (rng.zipf(1.5, (count + 1, 6)) % 200).tolist()
        *taught, asked = ([f"w{word}" for word in text] for text in texts)
        driver.learn([({"text": text}, int(text[0][1:]) % 3) for text in taught])
        window = [set(event["text"]) for event, _ in driver.examples[-100:]]
        labels, weights = np.array([label for _, label in driver.examples[-100:]]), {}
        for word in set(asked) & set().union(*window):
            counts = np.bincount(labels[[word in text for text in window]], minlength=3)
            gain = np.log(3) - entropy((counts + 0.2) / (np.bincount(labels) + 1))
            weights[word] = np.sqrt(gain) * np.log((len(window) + 1) / (counts.sum() + 0.5))
        shared = np.array([sum(weights.get(word, 0) for word in text) for text in window])
        lengths = np.linalg.norm([*weights.values()]) * np.sqrt([*map(len, window)])
        found = [each["distance"] for each in driver.explain({"text": asked})["neighbors"]]
        assert_allclose(found, np.sort(1 - shared / lengths)[:7], atol=1e-5)
