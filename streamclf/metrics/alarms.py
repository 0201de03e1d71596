"""Alarms that need no labels: the charts of `data_drift`, saved and put into words."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamclf.features.events import Events
from streamclf.jit import Struct, StructArray
from streamclf.metrics import data_drift
from streamclf.metrics.data_drift import CHART, FIELD, FIELDS, RUN, STATISTICS, WINDOW
from streamclf.persist.state import State

_CHANGES = ("missing", "kind", "stuck", "scale", "sign", "new_categories", "predictions")
"""The name of a change in each statistic."""


class Alarm(NamedTuple):
    field: str | None
    """None if it is the predictions that have changed."""
    change: str
    events: int
    """For about how many events it has lasted."""
    message: str

    def record(self) -> dict[str, Any]:
        return {"field": self.field, "change": self.change, "events": self.events}


class DataMonitor:
    """The monitor watches the events as they are predicted. It is part of what has been learned."""

    def __init__(self) -> None:
        self._state = data_drift.create()

    def observe(
        self, source: Events, steps: StructArray, routes: StructArray, positive: int
    ) -> None:
        data_drift.observe(self._state, source, steps, routes, positive)

    def alarms(
        self, field_name: Callable[[int], str | None], classes: Sequence[str], positive: int
    ) -> list[Alarm]:
        """List the alarms, with the first that holds for each field."""
        state, found = self._state, []
        slots = np.append(self._slots(), len(state.fields))
        raised = state.charts["run"][slots] >= RUN
        for at in np.flatnonzero(raised.any(axis=1)).tolist():
            slot, statistic = slots[at], int(raised[at].argmax())
            chart, change = state.charts[slot, statistic], _CHANGES[statistic]
            if statistic == data_drift.FLAGGED:
                field, subject = (
                    None,
                    f"the share predicted as {classes[positive if positive >= 0 else 1]}",
                )
            elif field := field_name(int(state.fields[slot].key)):
                subject = f"the field '{field}'"
            else:
                continue
            events = int(chart.run) * WINDOW
            message = f"{subject} {_describe(change, chart)}, in the last {events:,} events"
            found.append(Alarm(field, change, events, message))
        return found

    def _slots(self) -> Any:
        return self._state.used[: self._state.totals[0].fields]

    def state(self) -> State:
        state, slots = self._state, self._slots()
        arrays = {
            "totals": state.totals,
            "fields": state.fields[slots],
            "charts": state.charts[np.append(slots, -1)],
            "sightings": state.sightings,
        }
        shape = {"window": WINDOW, "changes": list(_CHANGES), "sightings": len(state.sightings)}
        return State(parameters=shape, arrays=arrays)

    def restore(self, saved: State) -> None:
        """Take over saved charts. Those of another shape are dropped: new ones are soon warm."""
        saved.require("data monitor", 1)
        if saved.parameters != self.state().parameters:
            return
        state, fields = self._state, saved.array("fields", FIELD)
        charts = saved.array("charts", CHART, (len(fields) + 1, STATISTICS))
        saved.load_into("totals", state.totals)
        saved.load_into("sightings", state.sightings)
        state.totals["fields"], state.charts[-1] = 0, charts[-1]
        for field, row in zip(fields[:FIELDS], charts, strict=False):
            slot = data_drift.slot_of(state, field["key"])
            state.fields[slot], state.charts[slot] = field, row


def _describe(change: str, chart: Struct) -> str:
    now, usual = chart.latest, chart.mean
    match change:
        case "missing":
            return f"has gone missing: it is in {now:.0%} of events, against {usual:.0%} before"
        case "kind":
            return f"has changed kind: {now:.0%} of its values are numbers, against {usual:.0%}"
        case "scale":
            factor = float(f"{2 ** abs(now - usual):.2g}")
            size = "larger" if now > usual else "smaller"
            return f"has changed scale or unit: its values are about {factor:,g} times {size}"
        case "sign":
            return f"has changed sign: {now:.0%} of its values are negative, against {usual:.0%}"
        case "stuck":
            return "is stuck at one value"
        case "new_categories":
            return f"has a flood of new categories: {now:.0%} of its values, against {usual:.0%}"
    return f"has shifted from {usual**2:.1%} to {now**2:.1%}"
