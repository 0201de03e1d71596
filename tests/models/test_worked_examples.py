"""Textbook answers, through the command line."""

import json
from pathlib import Path

import pytest

TABLES = Path(__file__).parent.parent / "data" / "textbook"
KNN = "--model", "knn", "--set", "knn.scale=none"
STANDARDISED = "--model", "knn"
UNSMOOTHED = "--model", "nb", "--set", "nb.alpha=0"
ATHLETES = "college_athletes.csv", "--label", "Draft", "--id", "ID"
TAX = "tax_evasion.csv", "--label", "Evade", "--ignore", "Tid"
PETALS = "iris.csv", "--label", "species", "--ignore", "sepal_length", "--ignore", "sepal_width"


@pytest.fixture
def train(command, tmp_path):
    def run(table, *options):
        command("train", TABLES / table, *options, "--save", tmp_path / "model")
        return tmp_path / "model"

    return run


@pytest.fixture
def ask(command, tmp_path):
    def run(model, event):
        (tmp_path / "query.jsonl").write_text(json.dumps(event))
        return json.loads(command("predict", model, tmp_path / "query.jsonl", "--explain").out)

    return run


def neighbours(answer, key):
    return [neighbour[key] for neighbour in answer["explain"]["neighbors"]]


def matrix(confusion):
    return [list(row.values()) for row in confusion.values()]


@pytest.mark.parametrize(("settings", "fifth"), [(KNN, "8"), (STANDARDISED, "10")])
def test_t_shirts(settings, fifth, train, ask):
    answer = ask(train("tshirt.csv", "--label", "Size", *settings), {"Height": 161, "Weight": 61})
    assert (answer["prediction"], answer["proba"]) == ("M", {"M": 0.8, "L": 0.2})
    assert neighbours(answer, "id")[4] == fifth


@pytest.mark.parametrize(
    ("metric", "distances"),
    [("euclidean", [1.27, 1.82, 2.61, 2.80, 2.93]), ("manhattan", [1.50, 2.25, 3.25, 3.25, 3.75])],
)
def test_the_nearest_athletes(metric, distances, train, ask):
    model = train(*ATHLETES, *KNN, "--set", f"knn.metric={metric}")
    answer = ask(model, {"Speed": 6.75, "Agility": 3.0})
    assert neighbours(answer, "distance") == pytest.approx(distances, abs=0.005)
    found = dict(zip(neighbours(answer, "id"), neighbours(answer, "distance"), strict=True))
    assert [found[id] for id in ("18", "12", "10", "20", "9")] == pytest.approx(
        distances, abs=0.005
    )


@pytest.mark.parametrize(("k", "draft"), [(1, "yes"), (3, "no"), (5, "no"), (6, "no"), (7, "no")])
def test_drafting_an_athlete(k, draft, train, ask):
    model = train(*ATHLETES, *KNN, "--set", f"knn.k={k}")
    assert ask(model, {"Speed": 6.75, "Agility": 3.0})["prediction"] == draft


def test_riding_mowers(train, ask):
    model = train("riding_mowers.csv", "--label", "Ownership", *STANDARDISED, "--set", "knn.k=3")
    answer = ask(model, {"Income": 63, "Lot_Size": 16})
    assert (answer["prediction"], neighbours(answer, "id")) == ("Nonowner", ["19", "24", "15"])


def test_iris_resubstituted_by_neighbours(command):
    options = "--label", "species", "--folds", 10, "--metric", "euclidean", "--vote", "majority"
    found = json.loads(
        command("tune", TABLES / "iris.csv", *options, *KNN, "--k", "3,5", "--json").out
    )
    errors = {trial["k"]: trial["resubstitution_error"] for trial in found["trials"]}
    assert errors == pytest.approx({3: 0.0400, 5: 0.0333}, abs=5e-5)
    assert found["best"]["k"] == 5
    assert matrix(found["best"]["resubstitution_confusion"]) == [[50, 0, 0], [0, 47, 3], [0, 2, 48]]


def test_iris_resubstituted_by_naive_bayes(command):
    options = *PETALS[1:], "--model", "nb", "--folds", 10, "--json"
    best = json.loads(command("tune", TABLES / "iris.csv", *options).out)["best"]
    assert best["resubstitution_error"] == pytest.approx(0.04)
    assert matrix(best["resubstitution_confusion"]) == [[50, 0, 0], [0, 47, 3], [0, 3, 47]]


@pytest.mark.parametrize("model", ["nb", "knn"])
def test_iris_petals_as_inspected(model, train, command):
    fields = json.loads(command("inspect", train(*PETALS, "--model", model), "--json").out)[
        "fields"
    ]
    length = fields["petal_length"]["classes"]["versicolor"]
    width = fields["petal_width"]["classes"]["setosa"]
    assert (length["mean"], length["std"]) == pytest.approx((4.2600, 0.4699), abs=5e-5)
    assert (width["mean"], width["std"]) == pytest.approx((0.2460, 0.1054), abs=5e-5)


def test_tax_evasion(train, ask):
    event = {"Refund": "No", "Marital Status": "Married", "Taxable Income": 120}
    answer = ask(train(*TAX, *UNSMOOTHED), event)
    assert (answer["prediction"], answer["proba"]) == ("No", {"No": 1, "Yes": 0})


@pytest.mark.parametrize("settings", [UNSMOOTHED, KNN], ids=["nb", "knn"])
def test_tax_evasion_as_inspected(settings, train, command):
    found = json.loads(command("inspect", train(*TAX, *settings), "--json").out)
    assert found["classes"]["No"]["prior"] == pytest.approx(7 / 10)
    fields = found["fields"]
    assert fields["Marital Status"]["classes"]["No"]["probabilities"]["Married"] == pytest.approx(
        4 / 7
    )
    assert fields["Refund"]["classes"]["Yes"]["probabilities"]["Yes"] == 0


def test_mammals(train, ask):
    model = train("mammals.csv", "--label", "Class", "--ignore", "Name", *UNSMOOTHED)
    event = {"Give Birth": "yes", "Can Fly": "no", "Live in Water": "yes", "Have Legs": "no"}
    answer = ask(model, event)
    assert (answer["prediction"], answer["proba"]["mammals"]) == (
        "mammals",
        pytest.approx(0.8849, abs=5e-5),
    )


@pytest.mark.parametrize(("alpha", "probability"), [(0, 0.75), (1, 0.6667)])
def test_car_theft(alpha, probability, train, ask):
    options = "--label", "Stolen?", "--id", "Example No.", "--set", f"nb.alpha={alpha}"
    model = train("car_theft.csv", "--model", "nb", *options)
    answer = ask(model, {"Color": "Red", "Type": "SUV", "Origin": "Domestic"})
    assert (answer["prediction"], answer["proba"]["No"]) == (
        "No",
        pytest.approx(probability, abs=5e-5),
    )


def test_a_good_test_for_a_rare_disease(train, ask, tmp_path):
    rows = ["positive,ill"] * 99 + ["negative,ill", "positive,well"] + ["negative,well"] * 99
    (tmp_path / "trial.csv").write_text("\n".join(["test,label", *rows]))
    model = train(tmp_path / "trial.csv", *UNSMOOTHED, "--set", "nb.priors.ill=0.0001")
    assert ask(model, {"test": "positive"})["proba"]["ill"] == pytest.approx(0.0098, abs=5e-5)
