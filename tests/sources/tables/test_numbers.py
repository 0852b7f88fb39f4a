import pytest

from hearank.core.errors import InputError
from hearank.sources.tables import parse_counts, parse_numbers
from tests.support.tables import table


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5", "-2e3", None, "N/A"], [1.5, -2000, None, None]),
        (["1,5", "1.234,5", "1,234", "0,125"], [1.5, 1234.5, 1.234, 0.125]),
        (["1,234.5", "1,234", "1,234,567"], [1234.5, 1234, 1_234_567]),
        (["1 234", "50 %", "\u22123", "\uff14\uff18"], [1234, 0.5, -3, 48]),
    ],
)
def test_spellings_of_a_number(cells, numbers):
    assert parse_numbers(table(*cells), "cell").to_list() == numbers


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        (["1,024"], [1024]),
        (["8", "2,000", "1.024", "1,048,576", None], [8, 2000, 1024, 1_048_576, None]),
        (["8.000", "4.000", None], [8, 4, None]),
        (["8.000", "16.0", "1,024"], [8, 16, 1024]),
    ],
)
def test_whole_numbers_have_no_decimals_but_zeros(cells, counts):
    assert parse_counts(table(*cells), "cell").to_list() == counts


def test_a_comma_is_ambiguous_in_a_measure_and_between_codes():
    with pytest.raises(InputError, match="is ambiguous"):
        parse_numbers(table("1,234"), "cell")
    with pytest.raises(InputError, match="is ambiguous"):
        parse_counts(table("79,119"), "cell", label="xid")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["8,000", "4,000"], "is ambiguous"),
        (["8", "2.000"], "is ambiguous"),
        (["1,5", "1.5"], "decimal comma"),
        (["inf"], "not a number"),
        (["48, 63"], "not a number"),
        (["1.5", "-1", "1e30"], r"and 2 more.*not a whole number"),
    ],
)
def test_counts_that_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        parse_counts(table(*cells), "cell")
