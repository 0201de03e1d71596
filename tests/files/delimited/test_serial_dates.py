import pytest

from tests.files.support import read


def table(name, values):
    return f"{name},label\n" + "".join(f"{value},a\n" for value in values)


@pytest.mark.parametrize("name", ["order_date", "OrderDate", "When"])
def test_serial_numbers_under_a_dates_name_are_dates(saved, name):
    found = read(saved(table(name, [45292, "", 45322.75])))
    assert [r.get(name) for r in found.records] == ["2024-01-01", None, "2024-01-31 18:00:00"]
    assert "read as dates" in found.warnings[0]


def test_under_another_name_they_get_a_warning(saved):
    found = read(saved(table("sent", range(45292, 45299))))
    assert found.records[0]["sent"] == 45292
    assert "may have dates as serial numbers in column 'sent'" in found.warnings[0]


def test_other_numbers_are_left_alone(saved):
    assert not read(saved(table("salary", range(30_000, 60_000, 1000)))).warnings
    assert not read(saved(table("updates", [45292]))).warnings
    declared = read(saved(table("date", [45292])), fields={"numeric": ["date"]})
    assert (declared.records[0]["date"], declared.warnings) == (45292, [])
