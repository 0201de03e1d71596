"""What the engine relies on, for every registered model, on tables, on text and on both."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamclf.config.models import MODELS
from streamclf.models.base import CORRECT, LEARN, NO_LABELS, PREDICT
from streamclf.persist.state import IncompatibleStateError
from tests.models.driver import Driver, Row, mixed

VARIANTS = [
    *((model, {}) for model in MODELS),
    ("nb", {"text": "bernoulli"}),
    ("nb", {"text": "complement", "alpha": 0}),
    ("nb", {"fading": 0.5}),
    ("knn", {"window": 70, "scale": "minmax"}),
    ("knn", {"window": 1500, "metric": "cosine", "vote": "inverse"}),
]


@pytest.fixture(params=VARIANTS, ids=lambda v: "-".join(map(str, [v[0], *v[1].values()])))
def new(request):
    """Makes a driver of a new model with three classes."""
    model, settings = request.param
    return partial(Driver, model, classes=3, **settings)


@pytest.fixture(params=["table", "text", "both"])
def shaped(request):
    """Cuts an event down to its numbers and categories, or to its text, or not at all."""
    dropped = {"table": {True}, "text": {False}, "both": set()}[request.param]
    return lambda event: {k: v for k, v in event.items() if (k == "text") not in dropped}


@pytest.fixture
def examples(shaped, rng):
    """Makes so many examples of classes that overlap."""
    return lambda count: [(shaped(event), label) for event, label in mixed(rng, count)]


@pytest.fixture
def separable(shaped, rng):
    """Makes so many examples, each of whose fields gives the class away."""

    def event(label):
        words = [f"w{label}-{n}" for n in rng.integers(8, size=5)]
        return {"size": rng.normal(20.0 * label), "colour": f"k{label}", "text": words}

    return lambda count: [(shaped(event(n)), n) for n in rng.integers(3, size=count).tolist()]


@pytest.fixture
def trained(new, examples):
    driver = new()
    driver.stream(examples(300))
    return driver


def events_of(examples):
    return [event for event, _ in examples]


def awkward_rows(rng, count, shaped):
    """Give steps of every action, in which a class, a column and the text appear only later."""
    actions = rng.choice([PREDICT | LEARN] * 6 + [PREDICT, LEARN, CORRECT, 0], count).tolist()
    rows = []
    for at, (event, label) in enumerate(mixed(rng, count)):
        event |= {"serial": float(at), "junk": f"j{rng.integers(1 << 30)}"}
        for field, start in ("text", 200), ("grade", count // 3):
            if at < start:
                event.pop(field, None)
        label %= 2 if at < count // 9 else 3
        since_label = NO_LABELS if at // 100 == count // 150 else 0
        previous, key = int(label == 0), int(rng.integers(500))
        rows.append(Row(actions[at], shaped(event), label, previous, key, None, since_label))
    return [row._replace(action=PREDICT | LEARN) for row in rows[:5]] + rows[5:]


def test_cuts_spare_room_and_saving_change_no_bit(new, shaped, rng):
    rows = awkward_rows(rng, 8000, shaped)  # More than any default window holds.
    uncut, driver, parts, choices = new(), new(), [], []
    expected = uncut.run(rows)
    cuts = [0, 1, 2, 3, *sorted(rng.choice(range(4, 8000), 12, replace=False).tolist()), 8000]
    for turn, (begin, end) in enumerate(pairwise(cuts)):
        parts.append(driver.run(rows[begin:end])[:, :3])
        choices += driver.choices
        driver.slack = 2 * turn
        driver.classes.append(f"unused{turn}")
        driver.resize()
        if turn % 3 == 0:
            driver.reopen()
    asked = [bool(row.action & PREDICT) for row in rows]
    assert_array_equal(np.concatenate(parts)[asked], expected[asked])
    assert_array_equal(np.array(choices)[asked], np.array(uncut.choices)[asked])
    assert_allclose(expected[asked][5:].sum(axis=1), 1)


def test_a_reopened_model_saves_describes_and_explains_the_same(trained, examples):
    (event,) = events_of(examples(1))
    before = trained.encoded(), trained.model.describe(trained), trained.explain(event)
    trained.reopen()
    assert (trained.encoded(), trained.model.describe(trained), trained.explain(event)) == before


def test_a_model_that_has_learned_nothing_reopens(new, examples):
    stream, reopened = examples(50), new()
    reopened.resize()
    reopened.reopen()
    assert_array_equal(reopened.stream(stream), new().stream(stream))


def test_the_size_is_roughly_that_of_the_state(trained):
    saved = trained.state().nbytes
    assert saved / 4 - 10_000 <= trained.model.nbytes <= 4 * saved + 10_000


def test_predicting_and_explaining_change_nothing(trained, shaped, examples):
    before = trained.encoded()
    novel = shaped({"size": 1e6, "colour": "never seen", "text": ["w1", "unheard"]})
    trained.predict(novel, {}, *events_of(examples(50)))
    trained.explain(novel)
    trained.run([Row(0, novel, 1)])
    assert trained.encoded() == before


def test_an_empty_model_chooses_nothing(new, shaped):
    driver = new()
    assert not driver.predict(shaped({"size": 1.0, "colour": "red", "text": ["word"]})).any()
    assert driver.choices == [-1]
    assert driver.model.describe(driver)["fields"] == {}


def test_a_class_with_nothing_learned_is_absent(new, examples):
    stream = examples(200)
    wide = new(classes=6).stream(stream)
    assert_array_equal(wide[:, :3], new().stream(stream))
    assert not wide[:, 3:].any()


def test_an_event_with_nothing_in_it_is_answered(trained):
    assert_allclose(trained.predict({}).sum(), 1)


@pytest.mark.parametrize("action", [PREDICT | LEARN, LEARN], ids=["predicted", "never-predicted"])
def test_it_learns(action, new, separable):
    driver, unseen = new(), separable(100)
    driver.learn(separable(400), action)
    driver.predict(*events_of(unseen))
    assert np.mean(np.equal(driver.choices, [label for _, label in unseen])) > 0.95


def test_a_label_straight_after_its_event_is_as_if_it_came_with_it(new, examples):
    stream, rows = examples(400), []
    for key, (event, label) in enumerate(stream):
        rows += Row(PREDICT, event, key=key), Row(LEARN, event, label, key=key, origin=2 * key)
    assert_array_equal(new().run(rows)[::2], new().stream(stream))


def test_corrections_teach_the_right_class(new, separable):
    stream, driver = separable(600), new()
    driver.stream(
        [(event, label % 2 if key > 20 else label) for key, (event, label) in enumerate(stream)]
    )
    for key, (_, label) in enumerate(stream):
        if driver.examples[key][1] != label:
            driver.correct(key, label)
    driver.predict(*(event for event, label in separable(200) if label == 2))
    assert np.mean(np.equal(driver.choices, 2)) > 0.9


def test_a_forgotten_column_has_no_say(new, rng):
    driver = new()
    driver.stream(mixed(rng, 300))
    driver.model.forget(driver.columns("size") + driver.columns("colour"), [])
    events = events_of(mixed(rng, 50))
    one, other = ({"size": size, "colour": colour} for size, colour in [(0.0, "k0"), (2.0, "k4")])
    assert_array_equal(*(driver.predict(*(e | told for e in events)) for told in (one, other)))


def test_a_forgotten_class_is_absent_until_it_is_learned_again(new, separable):
    driver = new()
    driver.stream(separable(300))
    driver.model.forget([], [1])
    driver.reopen()
    proba = driver.predict({}, *events_of(separable(50)))
    assert not proba[:, 1].any()
    assert_allclose(proba.sum(axis=1), 1)
    driver.stream(separable(300))
    assert driver.choose(next(event for event, label in separable(50) if label == 1)) == 1


def saved_arrays(state):
    """List each array's state and name, in an order that is the same for equal states."""
    return [(part, name) for part in state.walk() for name in part.arrays]


def test_an_array_of_the_wrong_shape_is_refused(trained):
    sound = trained.model
    for at in range(len(saved_arrays(trained.state()))):
        state = trained.state()
        part, name = saved_arrays(state)[at]
        part.arrays[name] = np.stack([part.arrays[name]] * 2, axis=-1)
        with pytest.raises(ValueError, match=r"shape"):
            trained.reopen(state)
        trained.model = sound


@pytest.mark.parametrize("label", [999, -999])
def test_a_class_slot_out_of_range_is_refused(label, new, rng):
    def class_slots(state):
        """List the tables of class slots. A single number of such a name indexes nothing."""
        arrays = [(name, part.arrays[name]) for part, name in saved_arrays(state)]
        fields = [(key, array[key]) for _, array in arrays for key in array.dtype.names or ()]
        named = (array for name, array in arrays + fields if name in ("label", "labels"))
        return [array for array in named if array.size > 1 and array.dtype.kind == "i"]

    driver = new()
    driver.stream(mixed(rng, 100))
    sound, count = driver.model, len(class_slots(driver.state()))
    assert count > 0
    for at in range(count):
        state = driver.state()
        class_slots(state)[at][0] = label
        with pytest.raises(ValueError, match=r"range"):
            driver.reopen(state)
        driver.model = sound


def test_a_later_version_is_refused_as_such(trained):
    state = trained.state()
    state.version += 1
    with pytest.raises(IncompatibleStateError, match=f"version {state.version}"):
        trained.reopen(state)
