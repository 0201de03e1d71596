"""Events a second on a backlog, beside Kafka Streams with a MOA learner. It needs a JDK.

A backlog is timed up to the commit of its last offset. Each side first takes half as many other
events, untimed, in which the JVMs compile their hot code and every process takes its memory.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts import broker
from scripts.benchmarks.common import against, moa_classpath, per_second, print_table
from scripts.benchmarks.kafka_common import drain, fill, one_broker, records, rig_with, serving
from scripts.rig import Rig, until

ROWS = (
    ("none", "none", 1_500_000, None),
    ("nb", "bayes.NaiveBayes", 1_500_000, 2),
    ("knn", "lazy.kNN -k 5 -w 1000", 50_000, 40),
    ("auto", "trees.HoeffdingTree", 1_500_000, 0.51),
)
"""Our model, MOA's, the events that are timed with MOA's, and the least ratio."""
EVENTS = {"nb": 1_500_000, "knn": 1_500_000, "auto": 800_000}
REST_SECONDS = 3
"""After the untimed events, a JVM is still compiling and an idle worker writes a snapshot."""


@contextmanager
def streams(rig: Rig, learner: str) -> Iterator[None]:
    jars = os.pathsep.join([broker.classpath(artifact="kafka-streams"), str(moa_classpath())])
    java = ["java", "-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-cp", jars]
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    names = [rig.client["bootstrap.servers"], rig.name, rig.events, rig.results]
    command = [*java, quiet, Path(__file__).with_name("MoaStreams.java"), *names, learner]
    rig.create(rig.results)
    with subprocess.Popen(command, cwd=rig.home) as process:
        try:
            yield
        finally:
            process.kill()


def rate(rig: Rig, events: int) -> float:
    before, results = rig.bounds(rig.events)[1], rig.bounds(rig.results)[1]
    fill(rig, *records(events, before))
    seconds = drain(rig, before + events)
    until(lambda: rig.bounds(rig.results)[1] >= results + events)
    return events / seconds


def warm_rate(rig: Rig, events: int) -> float:
    rate(rig, events // 2)
    time.sleep(REST_SECONDS)
    return rate(rig, events)


def rows(servers: str, args: argparse.Namespace) -> Iterator[list[str]]:
    shrink = 50 if args.quick else 1
    for model, learner, events, target in ROWS:
        if args.only not in model:
            continue
        with rig_with(servers, args) as rig:
            rig.create(rig.events)
            with streams(rig, learner):
                theirs = warm_rate(rig, events // shrink)
        if target is None:
            yield [model, "", per_second(theirs), ""]
            continue
        with rig_with(servers, args, model=model) as rig:
            rig.create(rig.events)
            serving(rig)
            ours = warm_rate(rig, EVENTS[model] // shrink)
        peer = f"{per_second(theirs)} (`{learner}`)"
        yield [f"`{model}`", per_second(ours), peer, against(ours / theirs, target)]


def run(args: argparse.Namespace) -> None:
    with one_broker(args) as servers:
        print_table(["model", "streamclf", "Kafka Streams and MOA", "ratio"], rows(servers, args))
