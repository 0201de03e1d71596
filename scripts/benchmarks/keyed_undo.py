"""What false reports leave, once undone or corrected, where a key's labels are features.

The 300 reports name the positive class, for random events or for all those of a few keys. Each
figure counts the verdicts, of the stream's last events, that differ from those of a model that
never got the reports. A model that merely lacks one true label shows how many differ by chance.
"""

import argparse
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from scripts.benchmarks.common import print_table
from scripts.keyed_streams import KeyedStream, logins, payments, posts, shops
from streamclf.config.sources import validate
from streamclf.engine import Engine
from streamclf.engine.retraction.requests import Undo
from streamclf.records.decode import from_objects

SCALES = {shops: 0.5, posts: 0.4, logins: 0.4, payments: 0.1}


class Vandalism:
    def __init__(self, stream: KeyedStream, aimed: bool, count: int = 300) -> None:
        self._stream, cut = stream, len(stream.records) * 9 // 10
        self._records, rest = stream.records[:cut], stream.records[cut:]
        self._asked = from_objects([record for record in rest if "label" not in record][:1000])
        later = self._records[cut * 6 // 10 : cut * 19 // 20]
        good = [each for each in later if "label" not in each and not stream.truth[each["id"]]]
        np.random.default_rng(0).shuffle(good)
        if aimed:
            good.sort(key=lambda event: str(list(event.values())[1]))
        self.ids = {event["id"] for event in good[:count]}
        labels = {record.get("label") for record in later} - {None, stream.positive}
        self.negative = stream.settings.get("labels.default") or labels.pop()

    def records(self, label: str | None) -> Iterator[dict]:
        """Give the stream, with this label, if any, in place of the chosen events' own."""
        for record in self._records:
            if record["id"] not in self.ids or "label" not in record:
                yield record
                if record["id"] in self.ids and label:
                    yield {"id": record["id"], "label": label, "by": "vandal"}

    def taught(self, records: Iterable[dict]) -> Engine:
        settings: dict = {"fields": {"labeller": "by"}}
        for name, value in (
            self._stream.settings | {"verdicts.positive": self._stream.positive}
        ).items():
            settings.setdefault(name.split(".")[0], {})[name.split(".")[1]] = value
        engine = Engine(validate(settings))
        engine.process(from_objects(list(records)))
        return engine

    def differing(self, *engines: Engine) -> float:
        outcomes = (engine.predict(self._asked, live=True) for engine in engines)
        verdicts = ([r["verdict"] for one in each for r in one.records()] for each in outcomes)
        return float(np.not_equal(*verdicts).mean())

    def measure(self) -> list[float]:
        """Give the share that differs with the reports, once undone, and once corrected."""
        clean, right = (self.taught(self.records(label)) for label in (None, self.negative))
        undone = self.taught(self.records(self._stream.positive))
        corrected = Engine.restore(undone.snapshot(), undone.config)
        misled = self.differing(undone, clean)
        undone.retractions.carry_out(Undo.of(undone.config.fields, by="vandal"))
        corrected.process(from_objects([{"id": n, "label": self.negative} for n in self.ids]))
        return [misled, self.differing(undone, clean), self.differing(corrected, right)]

    def chance(self) -> float:
        whole = list(self.records(None))
        left_out = next(each for each in whole[len(whole) * 6 // 10 :] if "label" in each)
        fewer = (each for each in whole if each is not left_out)
        return self.differing(self.taught(fewer), self.taught(whole))


def run(args: argparse.Namespace) -> None:
    rows, seeds = [], range(1 if args.quick else 3)
    for make, aimed in product(SCALES, (False, True)):
        if args.only in (name := make.__name__):
            trials = [Vandalism(make(seed, SCALES[make]), aimed) for seed in seeds]
            worst = np.max([[each.chance(), *each.measure()] for each in trials], axis=0)
            rows.append([name, "a few keys" if aimed else "random", *(f"{n:.1%}" for n in worst)])
    print(f"The worst of {len(seeds)} seeds.\n")
    print_table(["Stream", "Reported", "Chance", "Misled", "Undone", "Corrected"], rows)
