from streamclf.engine import Engine
from streamclf.web import monitor
from tests.web.helpers import events


async def test_charts_are_drawn_only_for_a_viewer_and_are_fresh_for_a_new_one(client, monkeypatch):
    drawn, charts = [], Engine.charts
    monkeypatch.setattr(Engine, "charts", lambda engine: drawn.append(1) or charts(engine))
    monkeypatch.setattr(monitor, "_WATCH_SECONDS", 0)
    await client.get("/metrics")
    await client.post("/events", json=events(200))
    assert "streamclf_events_total 200" in (await client.get("/metrics")).text
    assert len(drawn) == 1

    monkeypatch.setattr(monitor, "_WATCH_SECONDS", 60)
    views = [(await client.get("/dashboard.json")).json() for _ in range(3)]
    assert len(drawn) == 2
    assert views[0]["history"]
    assert views[0]["fields"] == [["x", False], ["y", False]]
