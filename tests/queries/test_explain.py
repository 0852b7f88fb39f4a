"""`explain` gives the list's rank beside today's evidence, and must say when those have drawn apart."""

import pytest

from hearank.domain.monitoring import Batch
from hearank.store.lists import list_path
from hearank.store.monitoring import add_batch
from tests.support.diagnostics import codes
from tests.support.fleets import day
from tests.support.nights import HOSTS
from tests.support.sources import made_up_source


def is_outdated(site, host):
    return "list.outdated" in codes(site.json("explain", host)["diagnostics"])


def test_a_dismissal_is_told_of_until_the_next_list(site):
    site.night(100)
    site.set_day(100.1)
    assert not is_outdated(site, HOSTS[0])
    site("correct", "dismiss", HOSTS[0], "--at", day(80), "--reason", "a test job")
    assert "list.outdated" in codes(site("explain", HOSTS[0]))
    (listed,) = site.json("top", "--where", f"host={HOSTS[0]}")["hosts"]
    assert site.json("explain", HOSTS[0])["probability"] == listed["probability"]
    site("refresh")
    assert not is_outdated(site, HOSTS[0])


@pytest.mark.parametrize("xid", [79, 63], ids=["failure", "warning sign"])
@pytest.mark.parametrize("since", [100.1, 100], ids=["poll", "ingest"])
def test_a_pull_is_told_of_only_for_the_hosts_of_which_it_had_news(site, xid, since):
    site.night(100)
    site.set_day(100.1)
    news = made_up_source("server", [], [(HOSTS[20], day(100.05), xid)]).changes
    add_batch(site.store, "server", Batch((day(since), day(100.1)), changes=news))
    assert [is_outdated(site, host) for host in (HOSTS[20], HOSTS[21], HOSTS[0])] == [True, False, False]


def test_a_damaged_daily_list_costs_only_the_trend(site):
    site.night(100)
    site.set_day(100.1)
    site("refresh")
    list_path(site.store, day(100)).write_text("damaged")
    found = site.json("explain", HOSTS[0])
    assert (found["trend"], found["rank"] > 0) == ([], True)
