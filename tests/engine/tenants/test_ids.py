"""An id names an event only within its tenant."""

import pytest

from streamclf.engine.retraction.requests import Erase, Undo
from streamclf.errors import UserError
from streamclf.features.tenants import event_key, tenant_code
from tests.support import batch_of, engine_with, feed

TENANTS = {"fields.tenant": "forum"}


def both_forums():
    engine = engine_with(TENANTS)
    answers = feed(engine, [{"id": 7, "forum": forum, "x": 1} for forum in ("a", "b", "a")])
    return engine, answers


def test_two_tenants_may_use_one_id():
    engine, answers = both_forums()
    assert [answer["id"] for answer in answers] == ["7"] * 3
    metrics = engine.metrics()
    assert (metrics["events"], metrics["duplicates"], metrics["reused_ids"]) == (2, 1, 0)
    assert "forum" not in engine.fields


def test_feedback_reaches_only_its_own_tenants_event():
    engine, _ = both_forums()
    labels = [{"id": 7, "forum": forum, "label": "spam"} for forum in ("a", "a", "c", None, "b")]
    outcomes = engine.process(batch_of(labels))
    statuses = [status for outcome in outcomes for _, status in outcome.feedback()]
    assert statuses == ["learned", "repeated", "waiting", "waiting", "learned"]


@pytest.mark.parametrize(("written", "name"), [(3, "3"), (3.0, "3"), (" é ", "é"), ("", None)])
def test_a_key_can_be_worked_out_from_the_names(written, name):
    encoded = engine_with(TENANTS).prepare(batch_of([{"id": "p", "forum": written, "x": 1}]))
    event = encoded.events.head[0]
    assert (event.tenant, event.key) == (tenant_code(name), event_key("p", tenant_code(name)))


@pytest.mark.parametrize("kind", [Undo, Erase])
def test_taking_back_an_id_needs_its_tenant_and_spares_the_others(kind):
    engine, _ = both_forums()
    feed(
        engine, [{"id": 7, "forum": "a", "label": "ham"}, {"id": 7, "forum": "b", "label": "spam"}]
    )
    fields, where = engine.config.fields, {"where": {}} if kind is Erase else {}
    with pytest.raises(UserError, match="ids are per tenant"):
        kind.of(fields, ids=[7], **where)
    assert (
        engine.retractions.carry_out(kind.of(fields, ids=[7], tenant="a", **where))["labels"] == 1
    )
    assert engine.classes == ["spam"]
