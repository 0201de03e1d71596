"""What the dashboard draws, on a Kafka worker and on its standby."""

from scripts.rig import until
from tests.kafka.support import events, offline, predictions

RATE = {"verdicts.positive": "b", "verdicts.rate": 0.1}


def test_a_standby_has_the_owners_charts_and_goes_on_flagging_as_it_would_have(rig, workers):
    rig.create(rig.events)
    rig.produce(rig.events, events(0, 300))
    owner = workers.active(RATE)
    predictions(rig, 300)
    charts = owner.do(owner.service.charts())
    assert len(charts["history"]) == 300
    standby = workers.start(RATE).becomes("standby")
    until(lambda: standby.service.engine and standby.do(standby.service.charts()) == charts)
    owner.stop()
    rig.produce(rig.events, events(300, 500))
    assert predictions(rig, 500) == offline(rig, events(0, 500), RATE)
