import io
import json

import fastavro

from streamclf.kafka import avro_results
from streamclf.records.framing import prefix
from streamclf.results import Strings


def test_keys_that_the_schema_lacks_are_kept_as_json():
    records = [
        {"type": "prediction", "id": "é", "prediction": "a", "proba": {"a": 1}, "fields": {"n": 1}},
        {"type": "undo", "id": 7},
    ]
    lines = Strings.of([json.dumps(record).encode() for record in records])
    for record, value in zip(records, avro_results.as_avro(9, lines).tolist(), strict=True):
        assert value.startswith(prefix(9))
        found = fastavro.schemaless_reader(io.BytesIO(value[5:]), avro_results._SCHEMA)
        details = json.loads(found.pop("details"))
        assert {key: value for key, value in found.items() if value} | details == record
