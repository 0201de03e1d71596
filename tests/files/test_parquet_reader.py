import datetime
import decimal
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamclf.errors import UserError
from tests.files.support import read

NANOSECONDS = pa.timestamp("ns")
MOMENT, SPELLED = 1_700_000_000_123_456_789, "2023-11-14 22:13:20.123456789"


@pytest.fixture
def read_table(saved):
    def read_columns(columns):
        out = io.BytesIO()
        pq.write_table(pa.table(columns), out, store_schema=False)
        return read(saved(out.getvalue()))

    return read_columns


def test_a_column_is_read_alike_beside_a_list(read_table):
    flat = {
        "at": pa.array([MOMENT, None], NANOSECONDS),
        "clock": pa.array([1, 2], pa.time64("ns")),
        "day": [datetime.date(2024, 1, 31), None],
        "small": pa.array([0.1, 2], pa.float32()),
        "ratio": [float("inf"), float("nan")],
        "price": [decimal.Decimal("1.50"), None],
        "raw": [b"abc", b""],
        "label": ["a", "b"],
    }
    alone = read_table(flat).records
    assert alone[0]["at"] == SPELLED
    beside = read_table(flat | {"tags": [["x"], []]}).records
    assert beside == [alone[0] | {"tags": ["x"]}, alone[1] | {"tags": []}]


def test_times_inside_lists_and_maps_keep_their_nanoseconds(read_table):
    visits = pa.list_(pa.struct([("at", NANOSECONDS), ("page", pa.string())]))
    columns = {
        "visits": pa.array([[{"at": MOMENT, "page": "a"}], None], visits),
        "last": pa.array([[("a", MOMENT)], None], pa.map_(pa.string(), NANOSECONDS)),
        "label": ["a", "b"],
    }
    assert read_table(columns).records == [
        {"visits": [{"at": SPELLED, "page": "a"}], "last": {"a": SPELLED}, "label": "a"},
        {"visits": None, "last": None, "label": "b"},
    ]


def test_a_row_that_expands_too_far_is_rejected_alone(read_table):
    strings = pa.DictionaryArray.from_arrays([0] + [1] * 400 + [0], ["a", "x" * 100_000])
    found = read_table({"x": pa.ListArray.from_arrays([0, 1, 401, 402], strings), "label": [1] * 3})
    assert found.errors == {"a.csv row 2": "larger than 32 MiB"}
    assert found.records == [{"x": ["a"], "label": "1"}] * 2


def test_endless_lists_are_refused_by_the_metadata(read_table):
    nulls = pa.ListArray.from_arrays([0, 5_000_000], pa.nulls(5_000_000, pa.int8()))
    with pytest.raises(UserError, match="values each"):
        read_table({"x": nulls, "label": [1]})
