"""Send events with late labels through a service while its workers and brokers fail.

    python scripts/faults.py --events 1000000 --faults 50 --shards 3 --brokers 3 --seed 1

It then checks that no prediction or dead letter is lost or doubled and that every shard has
learned each label once. With one shard, the predictions must also equal those of `replay`.
Among the faults are false labels that are undone and events that are erased, while a worker fails.
With `--avro`, the input is registered Avro whose schema evolves, and the registry freezes too.
"""

import argparse
import asyncio
import json
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

from confluent_kafka import KafkaException, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts import broker as kafka
from scripts import registry as registries
from scripts.registry import Registry
from scripts.rig import Process, Rig, until
from scripts.traces import in_own_topics
from streamclf.config.sources import put, validate
from streamclf.errors import UserError
from streamclf.kafka.merge import read_shards
from streamclf.web.client import Client

SESSION_SECONDS = 2
DELAY = 1000
"""How many events late each label is."""
RETRACTED = 50
"""How many labels each undo takes back, and how many events each erasure forgets."""
PATIENCE_SECONDS = 300
"""How long the service may take to recover from one fault."""


def stream(events: int, rng: random.Random) -> Iterator[tuple[str, str, str | None]]:
    """Give each record's key and value, and its label if it is feedback. Some labels come twice."""
    classes = [rng.randrange(3) for _ in range(events)]
    for n in range(events + DELAY):
        if n < events:
            x, y = rng.gauss(classes[n], 1), rng.gauss(-classes[n], 2)
            yield f"e{n}", f'{{"id":"e{n}","x":{x:.3f},"y":{y:.3f}}}', None
            if n % 1000 == 0:
                yield f"broken{n}", "{broken", None
        if n >= DELAY:
            key, label = f"e{n - DELAY}", "abc"[classes[n - DELAY]]
            for _ in range(2 if n % 100 == 0 else 1):
                yield key, f'{{"id":"{key}","label":"{label}"}}', label


def as_avro(records: Sequence[tuple[str, str, str | None]], url: str) -> list[bytes]:
    """Serialise the records' values. Each tenth of the stream has schemas of its own."""
    where, values = SerializationContext("faults", MessageField.VALUE), []

    @cache
    def serialiser(is_label: bool, version: int) -> AvroSerializer:
        kinds = {"label": "string"} if is_label else {"x": "double", "y": ["null", "double"]}
        fields = [{"name": name, "type": kind} for name, kind in ({"id": "string"} | kinds).items()]
        fields += [{"name": f"new{n}", "type": "null", "default": None} for n in range(version)]
        schema = {"type": "record", "name": "Label" if is_label else "Event", "fields": fields}
        return AvroSerializer(
            client, json.dumps(schema), conf={"subject.name.strategy.type": "RECORD"}
        )

    with SchemaRegistryClient({"url": url}) as client:
        for n, (key, value, label) in enumerate(records):
            if key.startswith("broken"):  # It is cut short, or its schema is unknown.
                values.append(values[-1][:-1] if n % 2 else b"\0\1" + values[-1][2:])
            else:
                serialise = serialiser(bool(label), 10 * n // len(records))
                values.append(serialise(json.loads(value), where))
    return values


class Chaos:
    """It causes the faults, most of them by the method that bears the name of their kind."""

    def __init__(
        self,
        rig: Rig,
        brokers: Sequence[kafka.Broker],
        registry: Registry | None,
        rng: random.Random,
    ) -> None:
        self.rig, self.brokers, self.registry, self.rng = rig, brokers, registry, rng
        self.workers = [rig.start("serve") for _ in range(3)]

    def kill(self) -> None:
        self.workers.remove(worker := self._victim())
        worker.kill()
        self.workers.append(self.rig.start("serve"))

    def freeze(self) -> None:
        """Freeze a worker for a time that may or may not outlast the worker's session."""
        (worker := self._victim()).freeze()
        time.sleep(self.rng.uniform(0.5, 2) * SESSION_SECONDS)
        worker.thaw()

    def join(self) -> None:
        if len(self.workers) > 3:
            self.leave()
        self.workers.append(self.rig.start("serve"))

    def leave(self) -> None:
        self.workers.remove(worker := self._victim())
        worker.stop()
        if len(self.workers) < 2:
            self.workers.append(self.rig.start("serve"))

    def group_coordinator(self) -> None:
        self.restart([self._leader("__consumer_offsets")])

    def transaction_coordinator(self) -> None:
        self.restart([self._leader("__transaction_state")])

    def outage(self) -> None:
        """Leave partitions without a leader for longer than a request may take."""
        majority = self.rng.sample(self.brokers, len(self.brokers) // 2 + 1)
        self.restart(majority, lambda _: time.sleep(18 / len(majority)))

    def registry_outage(self) -> None:
        """Freeze the registry for longer than a request may take, and kill an owner meanwhile."""
        self.registry.process.send_signal(signal.SIGSTOP)
        self.kill()
        time.sleep(10)
        self.registry.process.send_signal(signal.SIGCONT)

    @contextmanager
    def workers_frozen(self) -> Iterator[None]:
        for worker in self.workers:
            worker.freeze()
        yield
        for worker in self.workers:
            worker.thaw()

    def ask_amid_failure(self, path: str, body: dict[str, object]) -> None:
        """Send a request while an owner is killed or frozen, and again until it is answered."""

        def ask() -> bool:
            try:
                with Client(self.workers[-1].await_log("listening")["url"]) as client:
                    return bool(client.request(path, json.dumps(body).encode()))
            except (UserError, RuntimeError) as error:
                print(f"asking again: {str(error)[:200]}", file=sys.stderr)
                return False

        with ThreadPoolExecutor(1) as thread:
            answered = thread.submit(until, ask, PATIENCE_SECONDS, 0.5)
            time.sleep(self.rng.uniform(0, 2.5))
            self.rng.choice([self.kill, self.kill, self.freeze])()
            answered.result()

    def await_refusal(self, cause: str) -> None:
        """Wait until every worker has exited, in its turn as the owner, with that cause."""
        for worker in self.workers:
            if not worker.popen.wait(PATIENCE_SECONDS) or cause not in worker.output():
                raise AssertionError(f"a worker did not say {cause!r}:\n{worker.output()[-3000:]}")

    def restart(
        self,
        brokers: Sequence[kafka.Broker],
        meanwhile: Callable[[kafka.Broker], object] = lambda _: None,
    ) -> None:
        for broker in brokers:
            broker.kill()
        for broker in brokers:
            meanwhile(broker)
        for broker in brokers:
            broker.launch()
        for broker in brokers:
            broker.wait_until_ready()

    def _leader(self, topic: str) -> kafka.Broker:
        def leaders() -> list[int]:
            partition = self.rig.admin.list_topics(timeout=60).topics[topic].partitions[0]
            return [partition.leader] if partition.leader >= 0 else []

        return self.brokers[until(leaders, PATIENCE_SECONDS)[0]]

    def _victim(self) -> Process:
        """Choose a worker that owns a shard, since nothing much happens to the others."""

        def owners() -> list[Process]:
            self.check_alive()
            logs = [(worker, worker.logged("shards assigned")) for worker in self.workers]
            return [worker for worker, lines in logs if lines and lines[-1]["shards"]]

        return self.rng.choice(until(owners, PATIENCE_SECONDS))

    def check_alive(self) -> None:
        for worker in self.workers:
            if (status := worker.popen.poll()) is not None:
                raise AssertionError(f"a worker exited with {status}:\n{worker.output()[-3000:]}")


def plan(faults: int, has_registry: bool, rng: random.Random) -> list[str]:
    round_ = ["kill", "freeze", "join", "leave", "group_coordinator", "undo", "erase"]
    round_ += ["kill", "freeze", "kill", "freeze", "join", "leave", "transaction_coordinator"]
    rare = ["outage"] * (faults // 40) + ["truncation"] * ((faults + 20) // 30)
    rare += ["registry_outage"] * (-(-faults // 15) if has_registry else 0)
    kinds = (round_ * faults)[: faults - len(rare)] + rare
    rng.shuffle(kinds)
    return kinds


class Trial:
    """It sends the records while faults happen, and then checks what the service made of them."""

    def __init__(self, rig: Rig, events: int, shards: int, rng: random.Random) -> None:
        self.rig, self.events, self.shards, self.rng = rig, events, shards, rng
        self.records = list(stream(events, rng))
        self.values: Sequence[str | bytes] = [value for _, value, _ in self.records]
        """These are what is sent, and `replay` reads the JSON in `records`."""
        self.labels_topic = rig.labels if shards > 1 else rig.events
        self.truncated = 0
        """How many records were cut from the input after they had been read."""
        self.retractions: Counter[str] = Counter()
        rig.settings |= {
            "model": "nb",
            "kafka.shards": shards,
            "kafka.session_timeout_ms": 1000 * SESSION_SECONDS,
            "kafka.startup_wait": "5m",
            "kafka.snapshot_every": "3s",
            "labels.memory_mb": 64,
            "fields.labeller": "by",
            "fields.ignore": "author",
        }
        rig.create(rig.events, 2 * shards - 1)
        if shards > 1:
            rig.settings["kafka.labels_topic"] = rig.labels
            rig.create(rig.labels, shards + 1)
        self.producer = self._new_producer()

    def use_avro(self, url: str) -> None:
        self.rig.settings["kafka.schema_registry_url"] = url
        self.values = as_avro(self.records, url)

    def _new_producer(self) -> Producer:
        patient = {"message.timeout.ms": 0, "queue.buffering.max.messages": 0}
        return Producer(self.rig.client | patient | {"enable.idempotence": True})

    def run(self, chaos: Chaos, kinds: Sequence[str]) -> None:
        chaos.workers[0].await_log("shards assigned")
        share = -(-len(self.records) // len(kinds))
        for n, kind in enumerate(kinds):
            begin, end = n * share, min((n + 1) * share, len(self.records))
            print(f"fault {n + 1} of {len(kinds)}: {kind}", file=sys.stderr)
            if kind == "truncation":
                self._truncate(chaos, begin, end)
                continue
            if kind in ("undo", "erase"):
                self._retract(chaos, kind, begin, end)
                continue
            feeder = threading.Thread(target=self._feed, args=(begin, end))
            feeder.start()
            time.sleep(self.rng.uniform(0.1, 0.6))
            getattr(chaos, kind)()
            feeder.join()
            # One fault in four is followed by the next before the service has recovered.
            if n % 4 or n == len(kinds) - 1:
                self._await(chaos, end)

    def _truncate(self, chaos: Chaos, begin: int, end: int) -> None:
        """Cut records that were read off the input, and let it grow again while the workers sleep.

        They must stop rather than skip the new records, and go on from the cut once told to.
        """
        rig, kept, read = self.rig, begin + (end - begin) // 8, begin + (end - begin) // 4
        self._feed(begin, kept)
        self.producer.flush()
        cut = rig.bounds(rig.events)[1]
        self._feed(kept, read)
        self._await(chaos, read)
        self.truncated += rig.bounds(rig.events)[1] - cut
        with chaos.workers_frozen():
            chaos.restart(chaos.brokers, lambda broker: broker.truncate(rig.events, 0, cut))
            self.producer = self._new_producer()  # The brokers forgot the old one's last batches.
            self._feed(read, end)
            self.producer.flush()
        chaos.await_refusal(f"was truncated: offsets {cut} to")
        chaos.workers = [rig.start("serve", settings={"kafka.accept_offsets": True})]
        self._await(chaos, end)
        chaos.workers.pop().stop()
        chaos.workers = [rig.start("serve") for _ in range(3)]

    def _retract(self, chaos: Chaos, kind: str, begin: int, end: int) -> None:
        """Teach the service what is false or private, and take it back.

        One shard gets no other input meanwhile, so its predictions must still equal `replay`'s.
        """
        self._await(chaos, begin)
        name = f"{kind}-subject-{begin}"
        if kind == "undo":
            labelled = [(key, label) for key, _, label in self.records[:begin] if label]
            wrong = {key: "ab"[label == "a"] for key, label in labelled[-RETRACTED:]}
            records = [{"id": key, "label": label, "by": name} for key, label in wrong.items()]
        else:
            private = {"x": 9, "y": 9, "label": "a", "author": name}
            records = [{"id": f"{name}-{n}"} | private for n in range(RETRACTED)]
        self.rig.produce(self.labels_topic if kind == "undo" else self.rig.events, records)
        self.retractions[kind] += len(records)
        feeder = threading.Thread(target=self._feed, args=(begin, end))
        if self.shards > 1:
            feeder.start()
        body = {"by": name} if kind == "undo" else {"where": {"author": name}}
        chaos.ask_amid_failure(f"/{kind}", body)
        if kind == "erase" and name.encode() in in_own_topics(self.rig):
            raise AssertionError("the service's own topics still hold erased events")
        if self.shards == 1:
            feeder.start()
        feeder.join()
        self._await(chaos, end)

    def _feed(self, begin: int, end: int) -> None:
        """Produce a span of the records, over about a second."""
        for n, (key, _, label) in enumerate(self.records[begin:end]):
            topic = self.labels_topic if label else self.rig.events
            self.producer.produce(topic, self.values[begin + n], key)
            if n % ((end - begin) // 100 + 1) == 0:
                self.producer.poll(0.01)

    def _await(self, chaos: Chaos, count: int) -> None:
        def done() -> bool:
            chaos.check_alive()
            try:
                return self.rig.committed() >= count - self.truncated + self.retractions.total()
            except KafkaException as error:
                print(f"the checker waits: {error.args[0].str()}", file=sys.stderr)
                return False

        until(done, PATIENCE_SECONDS, 0.2)

    def check(self) -> None:
        rig = self.rig
        served = [m.value() for m in rig.messages(rig.results) if m.key()[1:].isdigit()]
        taken = Counter(
            {k: sum(r["labels"] for r in rig.read(rig.results, k)) for k in ("undo", "erase")}
        )
        _same("labels undone and erased", +taken, +self.retractions)
        ids = Counter(json.loads(line)["id"] for line in served)
        _same("predictions by id", ids, Counter(f"e{n}" for n in range(self.events)))
        dead_letters = Counter(m.key() for m in rig.messages(f"{rig.name}-dead-letters"))
        _same("dead letters", list(dead_letters.values()), [1] * len(range(0, self.events, 1000)))
        sent = Counter({key: label for key, _, label in self.records if label}.values())
        settings = {}
        for key, value in rig.settings.items():
            put(settings, key, value)
        for shard, state in enumerate(asyncio.run(read_shards(validate(settings)))):
            classes = state.engine.metrics()["classes"]
            learned = Counter({name: scores["learned"] for name, scores in classes.items()})
            _same(f"class counts of shard {shard}", learned, sent)
        if self.shards == 1:
            _same("predictions against replay's", served, self._replayed())

    def _replayed(self) -> list[bytes]:
        source, out = self.rig.home / "events.jsonl", self.rig.home / "replay.jsonl"
        source.write_text("".join(f"{value}\n" for _, value, _ in self.records))
        self.rig.start("replay", source, "--out", out).finish()
        return [line for line in out.read_bytes().splitlines() if b'"type":"prediction"' in line]


def _same(what: str, found: Counter | list, expected: Counter | list) -> None:
    if found != expected:
        extra, lost = Counter(found) - Counter(expected), Counter(expected) - Counter(found)
        raise AssertionError(f"{what}: {extra.total()} too many and {lost.total()} missing")
    print(f"{what}: as expected ({Counter(found).total():,})")


def run(
    brokers: Sequence[kafka.Broker],
    home: Path,
    events: int,
    faults: int,
    shards: int,
    seed: int,
    registry: Registry | None = None,
) -> None:
    rng = random.Random(seed)
    with closing(Rig(",".join(broker.address for broker in brokers), home)) as rig:
        trial, kinds = Trial(rig, events, shards, rng), plan(faults, bool(registry), rng)
        if registry:
            trial.use_avro(registry.url)
        trial.run(Chaos(rig, brokers, registry, rng), kinds)
        print(f"faults: {dict(Counter(kinds))}")
        trial.check()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--brokers", type=int, default=1, choices=(1, 3))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave logs and topics here")
    parser.add_argument("--version", default=kafka.VERSION, help="of Kafka")
    parser.add_argument("--avro", action="store_true", help="send Avro, with a schema registry")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = args.keep or Path(scratch)
        cluster = kafka.running(home, args.brokers, jvm=kafka.SHORT_LIVED, version=args.version)
        with cluster as brokers, ExitStack() as stack:
            registry = stack.enter_context(registries.running(home)) if args.avro else None
            run(brokers, home, args.events, args.faults, args.shards, args.seed, registry)


if __name__ == "__main__":
    main()
