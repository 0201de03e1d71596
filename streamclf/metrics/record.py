"""The metrics record, for one shard or for all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from streamclf.config import Config
from streamclf.features.classes import Classes
from streamclf.metrics import accumulators, scores
from streamclf.metrics.accumulators import Accumulators
from streamclf.metrics.alarms import Alarm
from streamclf.metrics.decisions import decisions
from streamclf.metrics.groups import GroupSummary, groups_record
from streamclf.metrics.labeller_counts import Summary, labellers_record
from streamclf.metrics.learning_curve import curve_record
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.state import State

_ENOUGH = 100  # Events or labels, before their pattern is worth a warning.
_COUNTED = ("rejected", "duplicates", "reused_ids", "updates", "edits", "mistimed", "corrections")


@dataclass
class MetricsSnapshot:
    """A copy of a shard's counts. Taking one is cheap; making a record of it is not."""

    names: tuple[str, ...]
    """The class of each slot."""
    accumulators: Accumulators
    counts: dict[str, int]
    """What has become of the records, as the label join counts it."""
    reach: dict[str, float | None]
    drift: dict[str, Any] | None
    report: dict[str, Any]
    """The model's own additions."""
    labellers: Summary = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    groups: list[GroupSummary] = field(default_factory=list)

    def encode(self) -> bytes:
        facts: dict[str, Any] = {"names": self.names, "counts": self.counts, "reach": self.reach}
        facts |= {"labellers": self.labellers, "alarms": list(map(list, self.alarms))}
        facts["groups"] = list(map(list, self.groups))
        parts = {"scores": accumulators.state(self.accumulators)}
        return Snapshot({}, State(facts=facts, parts=parts)).encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        saved = Snapshot.decode(data, "another shard's scores").state
        names, counts, reach = (saved.facts[key] for key in ("names", "counts", "reach"))
        restored = accumulators.restore(saved.parts["scores"], len(names))
        labellers, alarms = (saved.facts.get(key, []) for key in ("labellers", "alarms"))
        alarms = [Alarm(*alarm) for alarm in alarms]
        groups = [GroupSummary(*group) for group in saved.facts.get("groups", [])]
        return cls(tuple(names), restored, counts, reach, None, {}, labellers, alarms, groups)

    def joined(self, other: Self) -> Self:
        """Add another shard's scores. Every shard learns every label, so `learned` is our own."""
        classes = Classes(self.names)
        slots = classes.add_all(other.names)
        reach = {
            name: min((x for x in (ours, other.reach[name]) if x is not None), default=None)
            for name, ours in self.reach.items()
        }
        return replace(
            self,
            names=classes.names,
            accumulators=accumulators.joined(
                self.accumulators, other.accumulators, slots, len(classes.names)
            ),
            counts={name: count + other.counts.get(name, 0) for name, count in self.counts.items()},
            reach=reach,
            labellers=self.labellers + other.labellers,
            groups=self.groups + other.groups,
            alarms=list({alarm.field: alarm for alarm in other.alarms + self.alarms}.values()),
        )

    def with_shards(self, others: Sequence[bytes]) -> Self:
        """Add the scores that the other shards have encoded."""
        return reduce(type(self).joined, map(self.decode, others), self)

    def charts(self, config: Config, others: Sequence[bytes], cutoff: float) -> dict[str, Any]:
        """Give the metrics record, and what else the dashboard and the report draw.

        The learning curve and the drifts are this shard's, stretched to the events of all.
        """
        whole, own = self.with_shards(others), self.accumulators
        record = whole.record(config)
        stretch = record["scored"] / max(int(own.sums[0].scored), 1)
        positive = Classes(whole.names).find(config.verdicts.positive)
        return {
            "metrics": record,
            "history": curve_record(accumulators.curve_points(own), stretch, record),
            "drifts": [round(at * stretch) for at in self.drift["at"]] if self.drift else [],
            "decisions": decisions(whole.accumulators, whole.names, positive, cutoff),
        }

    def record(self, config: Config) -> dict[str, Any]:
        counts, sums = self.counts, self.accumulators.sums[0]
        positive = Classes(self.names).find(config.verdicts.positive)
        lifetime = scores.lifetime(self.accumulators, self.names, positive)
        unscored = {"precision": 0.0, "recall": 0.0, "f1": 0.0, "support": 0}
        for name, learned in zip(self.names, self.accumulators.learned.tolist(), strict=False):
            if learned or name in lifetime["classes"]:
                lifetime["classes"][name] = lifetime["classes"].get(name, unscored) | {
                    "learned": learned
                }
        labels = ("waiting", "early", "expired", "unmatched", "repeated", "defaulted", "censored")
        share = counts["labelled"] / counts["events"] if counts["events"] else None
        shares = {"labelled_share": share, "kept_share": self._kept_share}
        return {
            "type": "metrics",
            "events": counts["events"],
            "scored": int(sums.scored),
            "abstained": int(sums.abstained),
            "learned": int(self.accumulators.learned.sum()),
            **{key: counts[key] for key in _COUNTED},
            **lifetime,
            "recent": scores.recent(self.accumulators, self.names, positive),
            "labels": {key: counts[key] for key in labels} | shares | self.reach,
            **({"labellers": labellers_record(self.labellers)} if config.fields.labeller else {}),
            **({"by": groups_record(self.groups)} if config.metrics.by else {}),
            "drift": self.drift,
            **self.report,
            "alarms": [alarm.record() for alarm in self.alarms],
            "warnings": [
                *(alarm.message for alarm in self.alarms),
                *self._warnings(config),
                *self.report.get("warnings", ()),
            ],
        }

    @property
    def _kept_share(self) -> float:
        """The share that is in memory of the events that wait for their default labels."""
        waiting, left_out = self.counts["waiting"], self.counts.get("left_out", 0)
        return waiting / (waiting + left_out) if left_out else 1.0

    def _warnings(self, config: Config) -> list[str]:
        counts, fields, learned = self.counts, config.fields, self.accumulators.learned
        unjoined = counts["early"] + counts["unmatched"]
        warnings = []
        if unjoined >= _ENOUGH // 5 and counts["events"] and not counts["matched"]:
            warnings.append(
                f"none of {unjoined:,} labels has matched an event; events and their feedback need "
                f"the same id in {fields.id!r} (fields.id)"
                + (f", and the same {fields.tenant!r} (fields.tenant)" if fields.tenant else "")
            )
        elif counts["events"] >= _ENOUGH and not counts["labelled"] + unjoined + learned.sum():
            warnings.append(
                f"no label has come in {counts['events']:,} events; labels are read from "
                f"{fields.label!r} (fields.label), or from the topic in kafka.labels_topic"
            )
        seen = learned.sum() >= _ENOUGH or (counts["matched"] >= 5 and counts["events"] >= 1000)
        if np.count_nonzero(learned) == 1 and seen and config.labels.default is None:
            warnings.append(
                "every label so far is of one class, so nothing is predicted; if only that class "
                "is ever reported, set labels.default and labels.after"
            )
        verdicts = config.verdicts
        if verdicts.rate and seen and Classes(self.names).find(verdicts.positive) < 0:
            warnings.append(
                f"verdicts.rate flags nothing, since no label has been {verdicts.positive!r}; "
                "set verdicts.positive to the class to flag"
            )
        if self._kept_share < 1:
            warnings.append(
                f"only {self._kept_share:.1%} of the waiting events fit in memory, so a weighted "
                "sample is learned; raise labels.memory_mb to learn faster"
            )
        elif counts["expired"] and unjoined and config.labels.default is None:
            warnings.append(
                f"{counts['expired']:,} events were dropped for room while they waited for a "
                "label; raise labels.memory_mb"
            )
        timeless = counts["waiting"] and self.reach["reach_seconds"] is None
        if timeless and isinstance(config.labels.after, str):
            warnings.append(
                "the events have no time, so none grows as old as labels.after; set fields.time, "
                "or make labels.after a count of events"
            )
        return warnings
