"""The rules for ids and labels, written the slow and obvious way, and streams to try them on."""

from collections import Counter

from streamclf.models.base import CORRECT, LEARN, PREDICT


class Recorder:
    """A model that logs what it is told. Its logits are the number of the prediction."""

    logit_names = ("a", "b", "c")
    recent_ids = 0
    rich_tokens = reports_drift = derives_features = False

    def __init__(self):
        self.log, self.names, self.predicted = [], None, 0

    def resize(self, columns, classes):
        pass

    def bind_names(self, names):
        self.names = names

    def report(self):
        return {}

    def run(self, steps, answers):
        for number, step in enumerate(steps.head):
            values = steps.values[step.first : step.last]
            x = {self.names.field(value.column): float(value.value) for value in values}
            if step.action & PREDICT:
                self.predicted += 1
                answers.proba[number], answers.logits[number], step.choice = 0.5, self.predicted, 0
            label = self.names.classes[step.label] if step.label >= 0 else None
            if step.action & LEARN:
                self.log.append(("learn", x, label, int(answers.logits[step.origin].max())))
            if step.action & CORRECT:
                self.log.append(("correct", x, label, self.names.classes[step.previous]))


class Router:
    """`log` is what a `Recorder` should be told, and `answered` the ids of the predictions."""

    def __init__(self, default=None, after=None):
        self.default, self.after = default, after
        self.known, self.early, self.queue = {}, {}, []
        self.log, self.answered, self.counts = [], [], Counter()

    def take(self, record):
        while self.queue and self.counts["events"] - self.queue[0]["number"] >= self.after:
            due = self.queue.pop(0)
            self._learn(due, due["label"] or self.default)
        x = {name: value for name, value in record.items() if name not in ("id", "label")}
        id_, label = record["id"], record.get("label")
        old = self.known.get(id_)
        if label and not x and not old:
            self.early[id_] = label
        elif label and old and x != old["x"] and 2 * len(x.keys() & old["x"]) <= len(old["x"]):
            self._feedback(old, label)
        elif old and x == old["x"]:
            self.answered.append(id_)
            self.counts["duplicates"] += 1
            if label and label != old["carried"]:
                self._feedback(old, label)
        else:
            self._event(id_, x, label)

    def _event(self, id_, x, label):
        self.answered.append(id_)
        self.counts["events"] += 1
        self.counts["reused_ids"] += id_ in self.known
        number = self.counts["events"]
        event = {"x": x, "carried": label, "label": None, "learned": False, "number": number}
        self.known[id_] = event
        if self.default:
            self.queue.append(event)
        for given in (label, self.early.pop(id_, None)):
            if given:
                self._feedback(event, given)

    def _feedback(self, event, label):
        if event["learned"] and label != event["label"]:
            self.log.append(("correct", event["x"], label, event["label"]))
        elif not event["learned"] and not self.default:
            self._learn(event, label)
        event["label"] = label

    def _learn(self, event, label):
        self.log.append(("learn", event["x"], label, event["number"]))
        event["learned"], event["label"] = True, label


def tangled(rng, size, ids=40):
    """Events, feedback with and without extras, re-sends and reused ids, on a few ids."""
    records, sent = [], {}
    for _ in range(size):
        id_, label = f"e{rng.integers(ids)}", str(rng.choice(["a", "b", "c"]))
        x = {name: float(rng.normal()) for name in "xyz"}
        maybe = {"label": label} if rng.random() < 0.5 else {}
        roll = rng.random()
        if roll < 0.3:
            records.append({"id": id_, "label": label})
        elif roll < 0.4 and id_ in sent:
            records.append({"id": id_, "label": label, "x": 1.0, "reviewer": 2.0})
        elif roll < 0.6 and id_ in sent:
            records.append({"id": id_, **sent[id_], **maybe})
        else:
            sent[id_] = x
            records.append({"id": id_, **x, **maybe})
    return records


def mixed(rng, size):
    """Numbers, categories, text, gaps, late labels, bad records, and a class that comes late."""
    records = []
    for n in range(size):
        label = int(rng.integers(2 if n < size // 2 else 3))
        words = rng.integers(10 * label, 10 * label + 15, 7)
        event = {
            "id": n,
            "size": float(rng.normal(label)),
            "user": {"country": "ABCD"[label + rng.integers(2)], "age": int(rng.integers(99))},
            "text": " ".join(f"word{word}" for word in words),
            "late": float(rng.normal(-label)) if n > size // 3 else None,
        }
        event = {key: value for key, value in event.items() if key == "id" or rng.random() < 0.9}
        roll = rng.random()
        records.append(event | {"label": label} if roll < 0.6 else event)
        if roll > 0.7:
            records.append({"id": max(0, n - int(rng.integers(30))), "label": label})
        if roll > 0.97:
            records += [b"{oops", event]
    return records


def cut(rng, records, longest):
    """The records in batches of random sizes."""
    at = 0
    while at < len(records):
        size = int(rng.integers(1, longest + 1))
        yield records[at : at + size]
        at += size
