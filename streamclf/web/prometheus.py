"""GET /metrics gives Prometheus the metrics record, the worker's status and its requests."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamclf.runtime.service import Service, Status
from streamclf.web.monitor import Monitor

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
"""Request durations are counted up to these bounds, in seconds."""
_GROUPS = 20
"""Only so many values of `metrics.by` get series, since each new label value costs Prometheus."""

# Name, place in the metrics record, and help.
_COUNTERS = [
    ("events", "events", "Events predicted."),
    ("scored", "scored", "Predictions scored against their label."),
    ("learned", "learned", "Labelled events learned."),
    ("abstained", "abstained", "Events that got no prediction."),
    ("rejected", "rejected", "Records refused as malformed."),
    ("duplicates", "duplicates", "Events that were sent again."),
    ("reused_ids", "reused_ids", "New events that took over a remembered id."),
    ("updates", "updates", "Records that repeated an event with its label, taken as feedback."),
    ("edits", "edits", "Records that changed an event's text, taken as new events."),
    ("mistimed", "mistimed", "Records whose times were out of step with the stream."),
    ("corrections", "corrections", "Labels that replaced an earlier one."),
    ("unmatched_labels", "labels.unmatched", "Labels whose event never came."),
    ("defaulted_labels", "labels.defaulted", "Events that were given labels.default."),
    ("censored_events", "labels.censored", "Hidden events that got no labels.default."),
    ("expired_events", "labels.expired", "Events forgotten before a label came."),
    ("drifts", "drift.count", "Changes detected in the error rate."),
]
_GAUGES = [
    ("waiting_events", "labels.waiting", "Events that wait for a label."),
    ("early_labels", "labels.early", "Labels that wait for their event."),
    ("labelled_ratio", "labels.labelled_share", "Share of events that got a label."),
    ("kept_ratio", "labels.kept_share", "Share of the waiting events that fit in memory."),
    ("label_reach_seconds", "labels.reach_seconds", "Age of the oldest remembered event."),
]
_SCORES = ["accuracy", "kappa", "kappa_temporal", "macro_f1", "log_loss", "roc_auc",
           "average_precision"]  # fmt: skip


class PrometheusExporter:
    """The exporter collects the monitor's latest metrics for a registry of its own."""

    def __init__(self, service: Service, monitor: Monitor) -> None:
        self._service, self._monitor = service, monitor
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        requests = Histogram(
            "streamclf_http_request_duration_seconds",
            "Time to answer a POST.",
            ["path", "code"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self.timer = cache(requests.labels)
        """This gives the histogram for a path and a status."""

    def render(self) -> bytes:
        """Give every metric in the text exposition format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        states = {(state,): state == self._service.status for state in get_args(Status)}
        yield _gauge("status", "1 for this worker's status.", ["status"], states)
        yield _gauge("lag_records", "Records not yet processed.", [], {(): self._monitor.lag})
        stalled = {(): self._service.stalled_seconds}
        yield _gauge("stalled_seconds", "How long input has waited with no progress.", [], stalled)
        if metrics := self._monitor.metrics:
            yield from _counts(metrics)
            yield from _scores(metrics)
            yield from _parts(metrics)
            yield from _groups(metrics)


def _counts(metrics: Mapping[str, Any]) -> Iterator[Metric]:
    for name, place, about in _COUNTERS:
        yield CounterMetricFamily(f"streamclf_{name}", about, _at(metrics, place) or 0)
    for name, place, about in _GAUGES:
        yield _gauge(name, about, [], {(): _at(metrics, place)})
    warnings = len(metrics.get("warnings", ()))
    yield _gauge("warnings", "Warnings in the metrics record.", [], {(): warnings})
    alarms = {(alarm["field"] or "", alarm["change"]): 1 for alarm in metrics["alarms"]}
    yield _gauge("alarm", "1 while a field is not as it was learned.", ["field", "change"], alarms)


def _scores(metrics: Mapping[str, Any]) -> Iterator[Metric]:
    windows = {"lifetime": metrics, "recent": metrics["recent"]}
    for score in _SCORES:
        values = {(window,): scores.get(score) for window, scores in windows.items()}
        yield _gauge(score, f"Prequential {score.replace('_', ' ')}.", ["window"], values)
    baselines = {
        (window, baseline): accuracy
        for window, scores in windows.items()
        for baseline, accuracy in scores.get("baselines", {}).items()
    }
    yield _gauge("baseline_accuracy", "Accuracy with no model.", ["window", "baseline"], baselines)


def _parts(metrics: Mapping[str, Any]) -> Iterator[Metric]:
    """Yield the gauges of each class and of each ensemble member."""
    for part, key, scores in (
        ("class", "classes", ("precision", "recall")),
        ("member", "members", ("accuracy", "weight")),
    ):
        for score in scores:
            values = {(name,): entry.get(score) for name, entry in metrics.get(key, {}).items()}
            yield _gauge(f"{part}_{score}", f"The {score} of each {part}.", [part], values)


def _groups(metrics: Mapping[str, Any]) -> Iterator[Metric]:
    """Yield the gauges of the commonest values of `metrics.by`."""
    groups = list(metrics.get("by", {}).items())[:_GROUPS]
    for score in ("events", "scored", "accuracy", "macro_f1", "log_loss") if groups else ():
        values = {(value,): scores[score] for value, scores in groups}
        about = f"The {score.replace('_', ' ')} of each value of metrics.by."
        yield _gauge(f"group_{score}", about, ["value"], values)


def _gauge(name: str, about: str, labels: list[str], values: Mapping[Any, float | None]) -> Metric:
    """Make a family of gauges, in which a score that is undefined has no sample."""
    family = GaugeMetricFamily(f"streamclf_{name}", about, labels=labels)
    for label_values, value in values.items():
        if value is not None:
            family.add_metric(label_values, value)
    return family


def _at(metrics: Mapping[str, Any], place: str) -> Any:
    """Look up a key such as "labels.waiting", whose section may be null."""
    section, _, key = place.rpartition(".")
    return (metrics[section] or {} if section else metrics).get(key)
