import pytest

from scripts import faults


@pytest.mark.parametrize(("shards", "count"), [(1, 5), (2, 4)])
def test_a_short_run_of_the_fault_script(broker, tmp_path, capsys, shards, count):
    faults.run([broker], tmp_path, events=20_000, faults=count, shards=shards, seed=shards)
    assert f"class counts of shard {shards - 1}: as expected (20,000)" in capsys.readouterr().out
