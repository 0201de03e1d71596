#!/usr/bin/env python3
"""Write a simulated stream in which the label depends on a key's past, as JSON Lines."""

import argparse
import json
import sys
from typing import Any, NamedTuple

import numpy as np

DAY, START = 86_400, 1_767_225_600  # 2026-01-01


class KeyedStream(NamedTuple):
    records: list[dict[str, Any]]
    """Events and their labels, in the order in which they come."""
    positive: str
    truth: np.ndarray
    """Whether each event, by id, is of the positive class."""
    settings: dict[str, Any]


def _interleaved(columns: dict[str, Any], times, labels, due, timed=True) -> list[dict[str, Any]]:
    """Give each event at its time, and each label that is not None when it is due."""
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    records = [
        (times[n], {"id": n, **dict(zip(columns, row, strict=True))}) for n, row in enumerate(rows)
    ]
    given = (n for n, label in enumerate(labels) if label and due[n] < times[-1])
    records += [(due[n], {"id": n, "label": labels[n]}) for n in given]
    records.sort(key=lambda pair: pair[0])
    return [record | {"ts": int(START + time)} if timed else record for time, record in records]


def payments(seed: int = 0, scale: float = 1.0) -> KeyedStream:
    """Seventy days of card payments, with fraud as in Le Borgne et al.'s Fraud Detection Handbook.

    A terminal is compromised for four weeks, or a card for two, in which a third of its payments
    are five times its usual. Only fraud is reported, some days later.
    """
    rng, days, cards = np.random.default_rng(seed), 70, int(2000 * scale)
    count, terminals = 2 * days * cards, 2 * cards
    times = np.sort(DAY * (rng.integers(days, size=count) + rng.beta(3, 3, count)))
    card = rng.choice(cards, count, p=(busy := rng.uniform(0, 1, cards)) / busy.sum())
    terminal = (2 * card + rng.integers(70, size=count)) % terminals
    amount = np.abs(rng.uniform(5, 100, cards)[card] * rng.normal(1, 0.5, count))
    fraud = amount > 220

    def compromised(keys, share, length):
        since = rng.uniform(-length, days, keys.max() + 1) * DAY
        chosen = rng.random(len(since)) < share
        return chosen[keys] & (since[keys] < times) & (times < since[keys] + length * DAY)

    stolen = compromised(card, 0.05, 14) & (rng.random(count) < 1 / 3)
    fraud |= stolen | compromised(terminal, 0.02, 28)
    columns = {
        "customer": [f"C{n}" for n in card],
        "terminal": [f"T{n}" for n in terminal],
        "amount": np.where(stolen, 5 * amount, amount).round(2),
        "country": rng.choice(["DE", "FR", "BE", "NL"], terminals)[terminal],
    }
    due = times + rng.lognormal(np.log(3 * DAY), 0.6, count)
    records = _interleaved(columns, times, np.where(fraud, "fraud", "").tolist(), due)
    settings = {"fields.time": "ts", "labels.default": "genuine", "labels.after": "7d"}
    return KeyedStream(records, "fraud", fraud, settings)


def logins(seed: int = 0, scale: float = 1.0) -> KeyedStream:
    """Four days of logins. An attack is a burst from an ordinary address, judged an hour later."""
    rng, usual = np.random.default_rng(seed), int(40_000 * scale)
    addresses, bursts = usual // 10, rng.integers(5, 40, usual // 500)
    starts = np.repeat(rng.uniform(0, 4 * DAY, len(bursts)), bursts)
    spans = np.repeat(rng.uniform(60, 1800, len(bursts)), bursts)
    times = np.append(rng.uniform(0, 4 * DAY, usual), starts + spans * rng.random(len(starts)))
    address = np.append(
        addresses * rng.random(usual) ** 2,
        np.repeat(rng.integers(addresses, size=len(bursts)), bursts),
    ).astype(int)
    order = np.argsort(times)
    attack, times = order >= usual, times[order]
    columns = {
        "address": [f"10.{n // 256}.{n % 256}.1" for n in address[order]],
        "account": rng.integers(addresses, size=len(times)),
        "failed": (rng.random(len(times)) < np.where(attack, 0.6, 0.15)).astype(int),
        "typing_ms": rng.lognormal(7, 0.5, len(times)).round(),
    }
    records = _interleaved(
        columns, times, np.where(attack, "attack", "fine").tolist(), times + 3600
    )
    return KeyedStream(records, "attack", attack, {"fields.time": "ts"})


def sensors(seed: int = 0, scale: float = 1.0) -> KeyedStream:
    """Untimed readings from numbered sensors. A fault is a step from the sensor's own level."""
    rng, count = np.random.default_rng(seed), int(40_000 * scale)
    devices = max(count // 200, 40)
    sensor, fault = rng.integers(devices, size=count), rng.random(count) < 0.04
    level, noise = rng.uniform(-20, 60, devices), rng.uniform(0.3, 1.5, devices)
    steps = rng.normal(size=count) + fault * rng.choice([-1, 1], count) * rng.uniform(3, 6, count)
    columns = {
        "sensor": 1 + sensor,
        "celsius": (level[sensor] + noise[sensor] * steps).round(2),
        "volts": rng.normal(3.3, 0.1, count).round(3),
    }
    times, labels = np.arange(count), np.where(fault, "fault", "fine").tolist()
    return KeyedStream(
        _interleaved(columns, times, labels, times + 200.5, False), "fault", fault, {}
    )


def posts(seed: int = 0, scale: float = 1.0) -> KeyedStream:
    """Twenty days of posts. A stolen account spams for two, and is reported in hours."""
    rng, count = np.random.default_rng(seed), int(40_000 * scale)
    authors, times = count // 40, np.sort(rng.uniform(0, 20 * DAY, count))
    author = (authors * rng.random(count) ** 1.5).astype(int)
    since = np.where(rng.random(authors) < 0.4, rng.uniform(-2, 20, authors) * DAY, np.inf)[author]
    spam = (since < times) & (times < since + 2 * DAY) & (rng.random(count) < 0.9)
    columns = {
        "author": 100_000 + author,
        "links": rng.poisson(np.where(spam, 1.0, 0.4)),
        "length": rng.lognormal(4.5, 0.8, count).round(),
    }
    due = times + rng.exponential(7200, count)
    records = _interleaved(columns, times, np.where(spam, "spam", "").tolist(), due)
    settings = {"fields.time": "ts", "labels.default": "ham", "labels.after": "12h"}
    return KeyedStream(records, "spam", spam, settings)


def shops(seed: int = 0, scale: float = 1.0) -> KeyedStream:
    """Untimed orders, judged soon after. Each shop has spells in which most of its orders fail."""
    rng, count = np.random.default_rng(seed), int(20_000 * scale)
    shop, times, phases = rng.integers(150, size=count), np.arange(count), rng.random(150)
    fails = rng.random(count) < np.where((times / 3000 + phases[shop]) % 1 < 0.35, 0.9, 0.07)
    columns = {"shop": [f"S{n}" for n in shop], "weight": rng.normal(fails / 2).round(3)}
    labels = np.where(fails, "failed", "fine").tolist()
    records = _interleaved(columns, times, labels, times + 20.5, False)
    return KeyedStream(records, "failed", fails, {})


STREAMS = {make.__name__: make for make in (payments, logins, sensors, posts)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stream", choices=STREAMS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of events")
    args = parser.parse_args()
    stream = STREAMS[args.stream](args.seed, args.scale)
    sys.stdout.writelines(json.dumps(record) + "\n" for record in stream.records)
