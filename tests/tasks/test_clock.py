"""A wrong clock is refused or told of, and costs nothing."""

import pytest

from hearank.core import format_time
from hearank.store import lists
from tests.support.diagnostics import unwrapped
from tests.support.fleets import day
from tests.support.nights import SYNCING


@pytest.mark.parametrize("wrong", [98, *(pytest.param(night, marks=pytest.mark.long) for night in (100.9, 30))])
def test_a_clock_set_back_replaces_nothing(site, wrong):
    site.configure(SYNCING)
    site.night(101)
    published, synced = site.files("published/latest.*"), site.json("sync", "audit")
    for night in (wrong, wrong + 0.01):
        said = site.night(night, status=1)
        assert "If the clock is behind" in said
        assert "No sync was made" in said
    assert site.files("published/latest.*") == published
    assert site.json("top")["as_of"] == format_time(day(101))
    assert "clock is behind" in unwrapped(site("doctor", status=1))

    site.set_day(102)
    assert site.json("sync", "audit") == synced
    assert "clock" not in site.night(102)
    assert site.latest()["as_of"] == format_time(day(102))


def test_a_clock_a_year_ahead_deletes_nothing_and_blocks_no_later_run(site):
    site.configure('retention.lists = "3d"')
    site.night(101)
    kept = site.files("lists/*") | site.files("models/*/*") | site.files("published/2*")
    assert "No task has run for 365 days" in site.night(466)
    assert "the clock was ahead then" in site.night(102)
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert site.latest()["as_of"] == format_time(day(102))
    site.night(465.5)  # the night on which the false list is less than a day ahead
    assert site.latest()["as_of"] == format_time(day(465.5))


@pytest.mark.long
def test_a_store_that_was_idle_for_a_year_goes_on_and_sheds_its_lists_day_by_day(site):
    site.configure('retention.lists = "2d"', SYNCING)
    for night in (100, 101, 466, 467):
        site.night(night)
    assert lists.list_times(site.store) == [day(101), day(466), day(467)]
    site.night(468)
    assert lists.list_times(site.store) == [day(466), day(467), day(468)]


@pytest.mark.long
def test_where_the_store_cannot_tell_which_clock_was_wrong_the_operator_says(site):
    for night in (100, 105):
        site.night(night)
    assert "hearank confirm --clock" in site.night(101)
    site("confirm", "--clock")
    assert "clock" not in site.night(102)
    assert site.latest()["as_of"] == format_time(day(102))
    assert len(lists.list_files(site.store)) == 4


def test_tomorrow_is_refused(site):
    site.set_day(100.9)
    for command in ("run", "rank", "train"):
        assert "is in the future" in site(command, "--as-of", day(101), status=1).stderr
    assert site.files("lists/*") == site.files("models/*/*") == {}
