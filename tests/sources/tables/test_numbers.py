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
    ("cells", "message"),
    [
        (["1,234"], "is ambiguous"),
        (["1,5", "1.5"], "decimal comma"),
        (["inf"], "not a number"),
        (["48, 63"], "not a number"),
        (["1.5", "-1", "1e30"], r"and 2 more.*not a whole number"),
    ],
)
def test_counts_that_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        parse_counts(table(*cells), "cell")
