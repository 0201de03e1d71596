"""Numbers and dates in a table, however they are written."""

import random

import pytest

from streamclf.errors import UserError
from tests.files.support import read


@pytest.fixture
def column(saved):
    def values(*spellings, separator=",", **settings):
        rows = "".join(f'"{spelling}"{separator}a\n' for spelling in spellings)
        found = read(saved(f"x{separator}label\n{rows}"), **settings)
        values.warnings = found.warnings
        return [record["x"] for record in found.records]

    return values


@pytest.mark.parametrize("form", ["{!r}", "{:.4f}", "{:.15g}", "{:.18e}"])
def test_numbers_are_read_to_the_last_bit(column, form):
    rng = random.Random(0)
    spellings = [form.format(rng.uniform(-9, 9) * 10 ** rng.randint(-40, 14)) for _ in range(5000)]
    assert column(*spellings) == [float(spelling) for spelling in spellings]


def test_codes_keep_their_spelling(column):
    codes = [
        "007",
        "00501",
        "9007199254740993",
        "10.100.200.100",
        "1.2.3",
        "5-7",
        "1e",
        "12e45",
        "2024-01-31",
    ]
    assert column(*codes) == codes


def test_a_column_may_change_type(column, block_bytes):
    block_bytes(64)
    assert column(*["1"] * 100, "many", "2.5")[-3:] == [1, "many", 2.5]


def test_declared_columns_keep_their_spelling(column):
    assert column("1.0", "1,5", fields={"categorical": "x"}) == ["1.0", "1,5"]


@pytest.mark.parametrize(
    "spelling",
    ["-1,234.5", "-1.234,5", "-1 234,5", "-1\u00a0234,5", "-1'234.5", "(1,234.50)", "1234.5-",
     "\u22121234.5", "-$1,234.50", "-1.234,50 €", "-1234.5%", "-\uff11234.5", "-1.2345E+03"],
)  # fmt: skip
def test_an_amount_may_have_signs_and_separators(column, spelling):
    assert column(spelling) == [-1234.5]


def test_the_other_values_tell_what_a_mark_means(column):
    assert column("1.234", "1,234", "0,5", separator=";") == [1234, 1.234, 0.5]
    assert column("1.234", "1,234", "0.5", separator=";") == [1.234, 1234, 0.5]


def test_a_doubtful_thousands_point_gets_a_warning(column):
    assert column("1.234", "1,5") == [1234, 1.5]
    assert "files.decimal" in column.warnings[0]
    assert column("1.234", "1,5", files={"decimal": "."}) == [1.234, 1.5]


@pytest.mark.parametrize(
    ("other", "separator", "is_doubtful"),
    [("419", ",", True), ("2.058", ";", True), ("2.058", ",", False), ("0.125", ";", False)],
)
def test_a_point_that_no_value_explains_gets_a_warning(column, other, separator, is_doubtful):
    assert column("4.012", other, separator=separator) == [4.012, float(other)]
    assert ["4.012 in column 'x'" in text for text in column.warnings] == [True] * is_doubtful
    assert column("4.012", separator=separator, files={"decimal": ","}) == [4012]
    assert not any("4.012" in text for text in column.warnings)


def test_an_ambiguous_comma_needs_the_setting(column):
    with pytest.raises(UserError, match=r"1,234 .*files\.decimal"):
        column("1,234", separator=";")
    assert column("1,234", separator=";", files={"decimal": ","}) == [1.234]


def test_units_get_a_warning(column):
    assert column("1.5 kg") == ["1.5 kg"]
    assert "units in column 'x'" in column.warnings[0]


@pytest.mark.parametrize(
    "spelling",
    ["31/01/2024", "1/31/2024", "1/31/24", "31.01.2024", "2024/01/31", "31 Jan 2024", "31-Jan-24",
     "January 31, 2024", "31-01-2024"],
)  # fmt: skip
def test_dates_become_iso(column, spelling):
    assert column(spelling, f"{spelling} 9:05 PM") == ["2024-01-31", "2024-01-31 21:05"]


def test_an_ambiguous_date_is_never_guessed(column):
    assert column("01/02/2024", "13/02/2024") == ["2024-02-01", "2024-02-13"]
    assert column("01/02/2024", files={"day_first": False}) == ["2024-01-02"]
    assert column("01/02/2024") == ["01/02/2024"]
    assert "files.day_first" in column.warnings[0]
    with pytest.raises(UserError, match=r"files\.day_first"):
        column("01/02/2024", fields={"time": "x"})
