import contextlib
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearank.core.errors import InputError
from hearank.core.times import EARLIEST, LATEST
from hearank.sources.tables import parse_times
from tests.support.diagnostics import codes
from tests.support.tables import table

TIME = datetime(2025, 1, 14, 16, 5, tzinfo=UTC)


def times(*cells, **options):
    return parse_times(table(*cells, **options), "cell")[0].to_list()


WITHOUT_ZONE = [
    *("2025-01-14T16:05:00", "2025-01-14 16:05", "2025/1/14 4:05 PM", "2025-01-14 16:05:00.000", "20250114160500"),
    *("14.01.2025 16:05", "14/01/25 16:05", "14-01-2025, 16.05", "14 Jan 2025 16:05", "14/Jan/25 4:05 pm"),
    *("January 14th, 2025 at 4:05 p.m.", "Tue Jan 14 16:05:00 2025", "2025年1月14日 16:05", "45671.6701388889"),
]
WITH_ZONE = [
    *("2025-01-14T16:05:00Z", "2025-01-14T17:05:00+01:00", "2025-01-14 12:35:00-0330", "2025-01-14 18:05:00+02"),
    *("2025-01-14 16:05:00 +0000 UTC", "Tue, 14 Jan 2025 16:05:00 GMT", "Tue Jan 14 08:05:00 PST 2025"),
    *("20250114T160500Z", "1736870700", "1736870700.0", "1736870700000", "1736870700000000", "1.7368707e18"),
    *("2025-01-14 18:05 UTC+2", "2025-01-14 11:05 gmt-05:00", "14 Jan 2025 17:05 +0100 (CET)", "14.1.2025 17:05 cet"),
]


def test_spellings_of_a_time():
    assert times(*WITHOUT_ZONE, *WITH_ZONE) == [TIME] * len(WITHOUT_ZONE + WITH_ZONE)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "+05:30"])
def test_the_time_zone_is_only_for_times_that_name_none(zone):
    assert times(*WITH_ZONE, timezone=zone) == [TIME] * len(WITH_ZONE)
    assert set(times(*WITHOUT_ZONE, timezone=zone)) == {TIME.replace(hour=10, minute=35)}


def test_dates_blanks_and_twelve_o_clock():
    midnight = TIME.replace(hour=0, minute=0)
    assert times("2025-01-14", "20250114", "45671", "1/14/2025 12:00 AM") == [midnight] * 4
    assert times("1/14/2025 12:00 PM") == [midnight.replace(hour=12)]
    assert times(None, "n/a", "open", "9999-12-31") == [None] * 4


def test_any_date_may_show_whether_the_day_comes_first():
    assert times("03/04/2025", "13/04/2025")[0].month == 4
    assert times("03/04/2025", "04/13/2025")[0].month == 3
    assert times("03/04/2025", date_order="day-first")[0].month == 4
    assert times("04/04/2025")[0].month == 4


def test_the_order_of_day_and_month_leaves_other_dates_alone():
    assert {time.month for time in times("2025/03/04", "20250304", "Mar 4 2025", date_order="day-first")} == {3}


def test_nothing_depends_on_today_or_on_the_machine(monkeypatch):
    assert [time.year for time in times("1/1/71", "1/1/69")] == [1971, 2069]
    monkeypatch.setattr("time.tzname", ("CST", "CET"))
    assert times("2025-01-14 17:05 CET") == [TIME]
    with pytest.raises(InputError, match="unclear time zone"):
        times("2025-01-14 10:05 CST")


@pytest.mark.parametrize(
    "cell",
    [
        *("Jan 14", "Jan 2025", "2025-01", "14/01", "16:05", "Tuesday", "Jan 14 16:05:00", "3, 4, 2025"),
        *("2025-01-14 16:75", "2025-01-14 16:05:61", "2025-01-14T17:05:00 01:00", "2025-01-14 16:05 +99:00"),
    ],
)
def test_a_partial_or_unsound_time_is_not_made_whole(cell):
    with pytest.raises(InputError, match="is not a date or time"):
        times(cell)


def test_the_repeated_hour_is_read_as_the_first_with_a_warning(caplog):
    assert times("2025-10-26 02:30", timezone="Europe/Berlin")[0].hour == 0
    assert "import.repeated-hour" in codes(caplog)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["04/04/2025", "03/04/2025"], {}, "t.csv, row 3, column 'Cell': '03/04/2025' is ambiguous.*--date-order"),
        (["13/04/2025", "04/13/2025"], {}, "row 3.*month first, but other dates"),
        (["13/04/2025"], {"date_order": "month-first"}, "not a date"),
        (["2025-02-30", "25-01-14", "2025-01-14 25:00", "2025-01-14 13:00 am", "soon"], {}, r"2 \(and 4 more\).*not a"),
        (["2025-01-14 10:00 CST"], {}, "unclear time zone"),
        (["2025-01-14 10:00 CET+1"], {}, "unclear time zone"),
        (["2025-03-30 02:30"], {"timezone": "Europe/Berlin"}, "clocks skipped it"),
        (["2025", "1970-01-01", "2205-01-01"], {}, r"\(and 2 more\).*from 1971 to 2099"),
    ],
)
def test_times_that_are_refused(cells, options, message):
    with pytest.raises(InputError, match=message):
        times(*cells, **options)


@given(st.datetimes(datetime(1975, 1, 1), datetime(2068, 1, 1), timezones=st.just(UTC)))  # noqa: DTZ001
def test_any_time_survives_any_spelling(time):
    time = time.replace(microsecond=0)
    spelt = [f"{time:{shape}}" for shape in ("%FT%T%z", "%d/%m/%y %T", "%b %d, %Y %I:%M:%S %p", "%c")]
    epochs = [str(int(time.timestamp()) * scale) for scale in (1, 10**3, 10**6)]
    assert times(*spelt, *epochs, date_order="day-first") == [time] * 7


@given(st.sampled_from(WITHOUT_ZONE + WITH_ZONE), st.integers(0, 30), st.text("019-+:/. eé٣", max_size=12))
def test_a_damaged_time_is_read_or_refused(cell, position, inserted):
    with contextlib.suppress(InputError):
        (time,) = times(cell[:position] + inserted + cell[position + 1 :], timezone="America/New_York")
        assert EARLIEST <= time < LATEST
