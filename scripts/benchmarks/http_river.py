"""The peer of the HTTP benchmark: our server, with River's KNN in place of our engine."""

import asyncio
import csv
import sys

import msgspec
from river import neighbors

from streamclf.cli import logs
from streamclf.config.sources import validate
from streamclf.runtime.service import Service, UnavailableError
from streamclf.web.server import serve


class RiverService(Service):
    def __init__(self, config, table: str) -> None:
        super().__init__(config)
        search = neighbors.LazySearch(window_size=1000)
        self.model = neighbors.KNNClassifier(n_neighbors=5, engine=search)
        with open(table, newline="") as file:
            for row in csv.DictReader(file):
                label = row.pop("label")
                self.model.learn_one({name: float(value) for name, value in row.items()}, label)

    async def run(self, stop: asyncio.Event) -> None:
        self.status = "active"
        await stop.wait()

    async def submit(self, payloads, feedback):
        raise UnavailableError("this peer only predicts")

    async def predict(self, payloads, rows, explain):
        """On the event loop, since River holds the GIL and a thread would only slow it."""
        return [self._predict(msgspec.json.decode(payload)) for payload in payloads]

    def _predict(self, event: dict) -> bytes:
        proba = self.model.predict_proba_one(event)
        choice = max(proba, key=proba.get)
        return msgspec.json.encode({"type": "prediction", "prediction": choice, "proba": proba})


if __name__ == "__main__":
    settings = validate({"http": {"port": 0}})
    logs.configure(settings.log)
    serve(RiverService(settings, sys.argv[1]))
