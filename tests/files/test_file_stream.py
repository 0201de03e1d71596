"""Several files as one stream: numbering, delayed labels, shuffling, pipes and mail."""

import json
import os

import pytest

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.files import shuffle
from streamclf.files.file_stream import FileStream
from tests.files.support import read

ROWS = [{"x": n, "word": f"w{n}", "label": "NaN" if n % 7 == 0 else "ab"[n % 2]} for n in range(60)]
TABLE = "x,word,label\n" + "".join("{x},{word},{label}\n".format(**row) for row in ROWS)
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def test_row_numbers_run_across_files_and_never_replace_an_id(saved):
    first = saved("id,x,label\nk,1,a\n,2,b\n")
    second = saved('{"id": null, "x": 3}\n{"id": 17, "x": 4}\n', "b.jsonl")
    found = read(first, second)
    assert [(r["id"], "_generated_id" in r) for r in found.stamped] == [
        ("k", False), ("2", True), ("3", True), (17, False)
    ]  # fmt: skip


def test_a_mistake_in_a_later_file_is_found_before_any_record(saved):
    stream = FileStream([saved(TABLE), saved("x,y\n1,2\n", "b.csv")], Config())
    with pytest.raises(UserError, match=r"b\.csv has no label column"):
        next(iter(stream))


@pytest.mark.parametrize(
    ("second", "delay", "anonymous"),
    [(TABLE, 0, True), (TABLE, 1, True), ("id,label\n1,a\n", 0, False), (LINES, 0, False)],
    ids=range(4),
)
def test_events_are_anonymous_only_if_nothing_can_name_them(saved, second, delay, anonymous):
    stream = FileStream([saved(TABLE), saved(second, "b")], Config(), delay=delay)
    assert {chunk.batch().anonymous for chunk in stream} == {anonymous}


@pytest.mark.parametrize("size", [32, 1 << 20])
@pytest.mark.parametrize("delay", [1, 5, 1000])
@pytest.mark.parametrize("content", [TABLE, LINES], ids=["csv", "json"])
def test_delay_matches_a_plain_queue(saved, block_bytes, content, delay, size):
    timed = []
    for number, row in enumerate(ROWS, 1):
        event = row | {"id": str(number), "_generated_id": True}
        if row["label"] != "NaN":
            timed.append((number + delay + 0.5, {"id": number, "label": event.pop("label")}))
        timed.append((number, event))
    block_bytes(size)
    expected = [record for _, record in sorted(timed, key=lambda pair: pair[0])]
    assert read(saved(content), delay=delay).stamped == expected


def test_delay_finds_a_nested_label_and_leaves_feedback_alone(saved):
    path = saved('{"id": "e", "x": 1, "m": {"y": "a", "z": 2}}\n{"id": "f", "m": {"y": "b"}}\n')
    assert read(path, fields={"label": "m.y"}, delay=1).records == [
        {"id": "e", "x": 1, "m": {"z": 2}}, {"id": "f", "m": {"y": "b"}}, {"id": "e", "m.y": "a"}
    ]  # fmt: skip


def test_the_shuffle_is_the_same_in_memory_and_on_disk(saved, block_bytes, monkeypatch):
    path = saved(TABLE + "ragged\n")
    in_memory = read(path, shuffle=True)
    block_bytes(32)
    monkeypatch.setattr(shuffle, "RUN_BYTES", 300)
    assert read(path, shuffle=True) == in_memory
    assert in_memory.records != ROWS
    assert sorted(in_memory.records, key=lambda record: record["x"]) == ROWS
    assert list(in_memory.errors) == ["a.csv line 62"]


def test_rows_from_a_pipe_are_given_as_they_come():
    reading, writing = os.pipe()
    chunks = iter(FileStream([f"/dev/fd/{reading}"], Config()))
    os.write(writing, b"x,label\n1,a\n2,")
    assert len(next(chunks)) == 1
    os.write(writing, b"b\n3,a\n")
    assert len(next(chunks)) == 2
    os.close(writing)
    assert list(chunks) == []
    os.close(reading)


def test_mail_is_labelled_by_its_argument(saved):
    spam = saved(b"Date: 2 Jan 2024 10:00 +0000\n\nprize \xff", "1.eml")
    ham = saved("Date: 1 Jan 2024 10:00 +0000\n\nlunch", "2.eml")
    arguments = f"spam={spam}", f"ham={ham}"
    for order, labels in (("date", ["ham", "spam"]), ("name", ["spam", "ham"])):
        found = read(*arguments, order=order, fields={"mail": "raw", "label": "kind"})
        assert [record["kind"] for record in found.records] == labels
    assert found.records[1]["raw"].endswith("lunch")
    with pytest.raises(UserError, match="LABEL="):
        read(spam)
    with pytest.raises(UserError, match="is not mail"):
        read(arguments[0], saved(TABLE))
