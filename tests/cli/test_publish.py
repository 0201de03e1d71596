"""What `streamclf publish` sends means to a service what the file means to `replay`."""

import json

import pytest

from streamclf.files.file_stream import FileStream
from streamclf.records.decode import from_json
from tests.cli.support import parsed
from tests.support import engine_with, predictions


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("name", ["a.csv", "b.jsonl"])
def test_published_records_give_the_predictions_of_replay(run, saved, name, delay):
    events = [
        {"m": {"x": n % 5, "tags": ["u", f"t{n % 3}"]}, "label": [1, "1.0", 0, None, "?"][n % 5]}
        | ({"id": f"e{n}"} if n % 2 else {})
        for n in range(100)
    ]
    saved("".join(json.dumps(event) + "\n" for event in events), "b.jsonl")
    replayed = parsed(run(f"replay {name} --delay {delay} --out -").out, "prediction")
    engine, served = engine_with(), []
    for chunk in FileStream([name], engine.config, delay=delay):
        values = [payload.value for payload in chunk.payloads(engine.config.fields)]
        served += predictions(engine.process(from_json(values)))
    assert served == replayed
