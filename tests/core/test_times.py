import contextlib
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearank.core.errors import InputError
from hearank.core.times import EARLIEST, LATEST, LONGEST, format_duration, format_time, parse_duration, parse_time

MIDNIGHT = datetime(2025, 1, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    ["2025-01-15", " 2025-01-15 00:00 ", "2025-01-15T00:00:00.9Z", "2025-01-15t00:00z", "2025-01-15T01:00+01:00"],
)
def test_spellings_of_a_time(text):
    assert parse_time(text) == MIDNIGHT


@pytest.mark.parametrize("text", ["", "15/01/2025", "2025-02-30", "1970-01-01", "2100-01-01", "0001-01-01T00:00+01:00"])
def test_times_that_are_refused(text):
    with pytest.raises(InputError):
        parse_time(text)


@given(st.integers(int(EARLIEST.timestamp()), int(LATEST.timestamp()) - 1))
def test_a_formatted_time_reads_back(seconds):
    time = datetime.fromtimestamp(seconds, UTC)
    assert parse_time(format_time(time)) == time


@given(st.text("0129-:+TZW. \ud800", max_size=12))
def test_any_ending_of_a_time_is_read_or_refused(ending):
    with contextlib.suppress(InputError):
        assert EARLIEST <= parse_time("2025-01-15" + ending) < LATEST


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1.5h", 5400), ("1h 30m", 5400), (".5 min", 30), ("250ms", 0.25), ("0d", 0)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "90", "-1h", "1 hour", "1e3s", "1.2.3h", "1001y", "nanh", "1s" * 51, "1M"])
def test_durations_that_are_refused(text):
    with pytest.raises(InputError):
        parse_duration(text)


@given(st.text("019. smhyin٣", max_size=30))
def test_any_text_is_a_duration_or_refused(text):
    with contextlib.suppress(InputError):
        assert timedelta(0) <= parse_duration(text) <= LONGEST


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 s"), (45, "45 s"), (90, "1.5 min"), (6480, "1.8 h"), (100_000, "28 h"), (86_400 * 1200, "1,200 days")],
)
def test_saying_a_duration(seconds, text):
    assert format_duration(timedelta(seconds=seconds)) == text
