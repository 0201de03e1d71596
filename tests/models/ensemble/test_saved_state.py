"""A saved ensemble opens with the right values after the code changes, or says why it cannot."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamclf
from streamclf.config import Config
from streamclf.models.base import LEARN, NO_LABELS, PREDICT
from streamclf.models.ensemble import Ensemble, registry
from streamclf.models.ensemble.members.interface import Logit, Member, Regime
from streamclf.models.ensemble.members.naive_bayes import FadingBayesMember
from streamclf.models.ensemble.members.network import NetworkMember
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.state import IncompatibleStateError, State
from tests.models.ensemble.driver import Trained, clusters, new_ensemble, run, steps_of
from tests.models.text import support as texts
from tests.upgrade.support import FORMAT_1, read_json


class KeyMember(Member):
    """Votes for the class that it last learned for an event's key, which no other member reads."""

    name = "by_key"
    logits = (Logit(name, dict.fromkeys(Regime, 0.5)),)
    reads_text = True

    def __init__(self, config, first_column):
        super().__init__(config, first_column)
        self.labels = {}

    def resize(self, columns, classes):
        """A dictionary needs no room made."""

    def run(self, run):
        for index, (action, key, label) in enumerate(run.given.head[["action", "key", "label"]]):
            if action & PREDICT and str(key) in self.labels:
                run.answers.logits[index, self.labels[str(key)], self.first_column] = 4096
            if action & LEARN:
                self.labels[str(key)] = int(label)

    def forget(self, columns, classes):
        self.labels = {key: label for key, label in self.labels.items() if label not in classes}

    @property
    def nbytes(self):
        return 16 * len(self.labels)

    def state(self):
        return State(facts=dict(self.labels))

    def restore(self, state):
        self.labels = dict(state.facts)


class Saved:
    """A saved ensemble. Its own remembered examples serve as events."""

    def __init__(self, state):
        self.state, self.members = state, state.parts["members"].parts
        self.examples = deepcopy(self.members["neighbors"].arrays)

    def open(self):
        model = new_ensemble(self.state.facts["columns"], self.state.facts["classes"])
        model.restore(deepcopy(self.state))
        return model

    def steps(self, action):
        table, labels = self.examples["values"], self.examples["labels"]
        steps = steps_of(table, labels, self.state.facts["classes"], action)
        steps.values["categorical"] = (
            self.examples["transforms"]["count"][steps.values["column"]] == 0
        )
        return steps

    def answers(self, model=None):
        """Give the answers while labels come and, for every other event, once they have stopped."""
        steps = self.steps(PREDICT)
        steps.head["since_label"][::2] = NO_LABELS
        return run(model or self.open(), steps)


def through_a_file(model):
    return Snapshot.decode(Snapshot({}, model.state()).encode()).state


@pytest.fixture(params=["format 1", "format 2"])
def saved(request, rng):
    if request.param == "format 1":
        engine = Snapshot.load(FORMAT_1 / "models/auto-table.model").state
        return Saved(next(part for part in engine.walk() if "members" in part.parts))
    return Saved(through_a_file(Trained(*clusters(rng, 600)).model))


def weights_of(model):
    return {name: row["weight"] for name, row in model.report()["members"].items()}


def test_a_new_member_changes_no_answer_at_first_and_then_earns_weight(saved, monkeypatch, rng):
    before, weights = saved.answers(), weights_of(saved.open())
    monkeypatch.setattr(registry, "MEMBERS", (KeyMember, *registry.MEMBERS))
    model = saved.open()
    assert weights_of(model) == weights | {"by_key": 0}
    assert_array_equal(saved.answers(model), before)

    steps = saved.steps(PREDICT | LEARN)
    steps.head["key"] = rng.integers(20, size=len(steps.head))
    steps.head["label"] = steps.head["key"] % 2
    run(model, steps)
    assert max(weights_of(model).items(), key=lambda item: item[1])[0] == "by_key"
    assert_array_equal(Saved(through_a_file(model)).answers(), Saved(model.state()).answers(model))


def test_a_new_member_can_earn_a_say_in_events_that_have_only_text(monkeypatch, rng):
    model, (corpus, labels) = new_ensemble(0, 2), texts.corpus(rng, 600)
    run(model, texts.steps_of(corpus, labels))
    questions = texts.steps_of(corpus, action=PREDICT)
    before, state = run(model, questions), through_a_file(model)
    monkeypatch.setattr(registry, "MEMBERS", (KeyMember, *registry.MEMBERS))
    model = new_ensemble(0, 2)
    model.restore(state)
    assert_allclose(run(model, questions), before, atol=1e-3)

    keys = rng.integers(20, size=600)
    proba = run(model, texts.steps_of(corpus, keys % 2, key=keys))
    assert (proba.argmax(axis=1) == keys % 2)[-200:].mean() > 0.95
    assert weights_of(model)["by_key"] > 0.3


def test_a_model_file_with_text_opens_with_a_new_member(monkeypatch):
    path = FORMAT_1 / "models/auto-text.model"
    probes = read_json(path.with_suffix(".json"))["probes"]
    before = list(map(streamclf.load(path).predict_proba_one, probes))
    monkeypatch.setattr(registry, "MEMBERS", (KeyMember, *registry.MEMBERS))
    after = map(streamclf.load(path).predict_proba_one, probes)
    for found, expected in zip(after, before, strict=True):
        assert found == pytest.approx(expected, abs=1e-3)


def test_members_in_another_order_keep_their_weights(saved, monkeypatch):
    before, weights = saved.answers(), weights_of(saved.open())
    monkeypatch.setattr(registry, "MEMBERS", registry.MEMBERS[::-1])
    assert list(weights_of(saved.open())) != list(weights)
    assert weights_of(saved.open()) == weights
    assert_allclose(saved.answers(), before, atol=1e-12)


def test_a_member_that_is_gone_is_dropped(saved, monkeypatch):
    stacker, gone = saved.state.parts["decision"].parts["fields"], NetworkMember.logits
    stacker.arrays["weights"] = stacker.arrays["weights"] * [
        all(name != logit.name for logit in gone) for name in stacker.parameters["members"]
    ]
    without_its_say = saved.answers()
    kept = tuple(member for member in registry.MEMBERS if member is not NetworkMember)
    monkeypatch.setattr(registry, "MEMBERS", kept)
    assert_array_equal(saved.answers(), without_its_say)
    assert "network" not in saved.open().state().parts["members"].parts


def test_two_members_may_not_share_a_name(monkeypatch):
    monkeypatch.setattr(registry, "MEMBERS", (*registry.MEMBERS, NetworkMember))
    with pytest.raises(TypeError, match="must all differ"):
        Ensemble(Config())


def test_more_hidden_units_start_silent_and_then_learn(saved):
    network = saved.members["network"]
    units = network.parameters["hidden_units"] - 8
    output = network.arrays["output"] = network.arrays["output"].copy()
    output[:, units:] = 0
    before = saved.answers()
    network.parameters["hidden_units"] = units
    network.arrays |= {name: network.arrays[name][:, :units] for name in ("hidden", "output")}
    model = saved.open()
    assert_array_equal(saved.answers(model), before)
    run(model, saved.steps(PREDICT | LEARN))
    assert Saved(model.state()).members["network"].arrays["output"][:, units:].any()


def test_fewer_hidden_units_are_refused_with_the_reason(saved):
    network = saved.members["network"]
    network.parameters["hidden_units"] *= 2
    network.arrays |= {name: np.tile(network.arrays[name], 2) for name in ("hidden", "output")}
    with pytest.raises(IncompatibleStateError, match="its network has 64 hidden units"):
        saved.open()


@pytest.mark.parametrize(
    ("member", "parameter"),
    [("network", "bins"), ("neighbors", "window"), ("bayes_fading", "code_range")],
)
def test_a_constant_that_cannot_be_converted_is_named(saved, member, parameter):
    saved.members[member].parameters[parameter] *= 2
    with pytest.raises(IncompatibleStateError, match=f"was built with {parameter} = "):
        saved.open()


def test_a_naive_bayes_member_keeps_the_settings_it_was_trained_with(saved, monkeypatch):
    before = run(saved.open(), saved.steps(PREDICT | LEARN))
    monkeypatch.setitem(FadingBayesMember.settings, "fading", 0.3)
    assert_array_equal(run(saved.open(), saved.steps(PREDICT | LEARN)), before)


@pytest.mark.parametrize(
    ("member", "array"), [("neighbors", "labels"), ("neighbors", "slots"), ("network", "rows")]
)
@pytest.mark.parametrize("index", [-2, 30_000])
def test_an_index_out_of_range_is_damage(saved, member, array, index):
    arrays = saved.members[member].arrays
    arrays[array] = np.concatenate([[index], arrays[array][1:]])
    with pytest.raises(ValueError, match="out of range"):
        saved.open()
