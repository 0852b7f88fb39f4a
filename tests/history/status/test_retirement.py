"""Which silent hosts leave service: those that were taken away, and none that merely died."""

import polars as pl
import pytest

from hearank.core import DAY, HOUR
from hearank.domain.liveness import CORDON, DELETED, GONE, LISTED, NODE, TAINT
from hearank.domain.monitoring import SIGHTINGS, Batch
from hearank.history.loading import load_history
from hearank.history.status.hosts import host_statuses
from hearank.store import Store, monitoring
from tests.support.liveness import NOON, SETTINGS, back, lost, marked, poll

STEADY = {f"steady-{n}": [(0, 100)] for n in range(20)}


def day(number):
    return NOON + number * DAY


def watch(path, lives, detail=GONE):
    """`lives` has the days between which each host reports."""
    store, runs = Store.open(path, create=True), [(host, *run) for host, some in lives.items() for run in some]
    rows = [(host, "", f"0=GPU-{host}", "{}", day(first) + HOUR, day(last)) for host, first, last in runs]
    monitoring.add_batch(store, "east", Batch((day(0), day(100)), pl.DataFrame(rows, SIGHTINGS, orient="row")))
    facts = [lost(host, day(last), detail=detail) for host, _, last in runs if last < 100]
    facts += [back(host, day(first)) for host, first, _ in runs if first > lives[host][0][0]]
    poll(store, [fact for some in facts for fact in some])
    return store


def silent(store, number):
    then = load_history(store, SETTINGS, day(number))
    assert set(load_history(store, SETTINGS, day(100)).until(day(number)).serving["host"]) == set(then.serving["host"])
    return set(host_statuses(then).filter(status="silent")["host"])


@pytest.mark.parametrize("detail", [GONE, None])
def test_a_dead_host_is_silent_for_as_long_as_it_is_dead(tmp_path, detail):
    rack = {f"dead-{n}": [(0, 10)] for n in range(8)}
    others = {"returns": [(0, 5), (60, 100)], "scaled-in": [(0, 10)], "cordoned": [(0, 10)], "new": [(12, 100)]}
    store = watch(tmp_path, STEADY | rack | others, detail)
    poll(store, marked("scaled-in", TAINT, day(10) - HOUR, detail="ToBeDeletedByClusterAutoscaler"))
    poll(store, marked("cordoned", CORDON, day(9)))
    assert silent(store, 50) == {*rack, "returns"}
    assert silent(store, 99) == set(rack)


def test_a_dead_host_stays_in_a_fleet_that_grows(tmp_path):
    added = {f"new-{n}": [(5 + n, 100)] for n in range(30)}
    assert silent(watch(tmp_path, STEADY | added | {"dead": [(0, 10)]}), 99) == {"dead"}


def test_names_that_come_and_go_with_no_sign_do_not_pile_up(tmp_path):
    store = watch(tmp_path, STEADY | {f"spot-{n}": [(n, n + 1)] for n in range(1, 90)})
    for today in (30, 80):
        assert silent(store, today + 0.5) == {f"spot-{n}" for n in range(today - 14, today)}


@pytest.mark.parametrize("spots", [0, 40], ids=["steady", "autoscaled"])
def test_kubernetes_word_decides_whether_a_host_stays(tmp_path, spots):
    stopped = {host: [(0, 10)] for host in ("listed", "cordoned", "deleted", "scrapped")}
    store = watch(tmp_path, STEADY | stopped | {f"spot-{n}": [(n, n + 1)] for n in range(1, spots)})
    poll(store, marked("cordoned", CORDON, day(9)))
    for host, until in (("listed", None), ("cordoned", None), ("scrapped", day(40))):
        poll(store, marked(host, NODE, day(10) + 2 * HOUR, until, LISTED))
    poll(
        store,
        [*marked("deleted", NODE, day(10) + HOUR, None, DELETED), *marked("scrapped", NODE, day(40), None, DELETED)],
    )
    assert silent(store, 23) >= set(stopped)
    assert silent(store, 25) & set(stopped) == {"listed", "cordoned", "scrapped"}
    assert silent(store, 55) == {"listed", "cordoned"}
