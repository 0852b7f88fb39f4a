"""Each feature against a value worked out by hand."""

import math

import polars as pl
import pytest

from hearank.features.index import Index
from hearank.features.labels import add_labels
from hearank.features.spec import choose_spec
from hearank.features.table import GROUPS, add_features
from tests.support.fleets import day, failure, history_of, interval


def features(history, at):
    fleet = Index.of(history)
    rows = add_features(fleet, fleet.queries([day(at)]), choose_spec(history, list(GROUPS)))
    return {row["host"]: row for row in rows.to_dicts()}


def test_recurrence_and_composition_count_incidents_not_events():
    failures = [failure("a", 10), failure("a", 80), failure("a", 96), failure("a", 96.01, category="nvlink")]
    rows = features(history_of([interval("a"), interval("b")], failures), at=100)
    expected = {
        "recurrence.count": 3,
        "recurrence.count_7d": 1,
        "recurrence.count_30d": 2,
        "recurrence.count_90d": 3,
        "recurrence.days_since_failure": 4,
        "recurrence.last_gap_days": 16,
        "recurrence.mean_gap_days": 43,
        "composition.kinds": 2,
        "composition.count.dbe": 3,
        "composition.count.nvlink": 1,
    }
    assert {name: rows["a"][name] for name in expected} == expected
    assert (rows["b"]["recurrence.count"], rows["b"]["recurrence.days_since_failure"]) == (0, 1000)


def test_counts_fade_from_the_start_and_the_return_clock_from_the_repair():
    rows = features(history_of([interval("a"), interval("b")], [failure("a", 84), failure("a", 92, 98)]), at=100)
    assert rows["a"]["decay.count_8d"] == pytest.approx(0.25 + 0.5)
    assert rows["a"]["decay.returned_2d"] == pytest.approx(0.5)
    assert rows["a"]["decay.last_repair_hours"] == 144
    assert rows["b"]["decay.count_120d"] == 0


def test_new_hardware_keeps_the_history_but_resolves_it():
    service_intervals = [interval("a", 0, 50), interval("a", 50), interval("b")]
    rows = features(history_of(service_intervals, [failure("a", 50), failure("b", 50)]), at=52)
    names = "recurrence.count", "recurrence.unresolved", "decay.unswapped_2d", "metadata.age_days"
    assert [rows["a"][name] for name in names] == [1, 0, 0, 2]
    assert [rows["b"][name] for name in names] == [1, 1, pytest.approx(0.5), 52]


def test_hosts_that_fail_together_share_the_blame_and_a_relapse_is_no_new_episode():
    failures = [*(failure(host, 84) for host in "abcd"), failure("e", 52), failure("e", 52.5)]
    rows = features(history_of([interval(host) for host in "abcde"], failures), at=100)
    assert rows["a"]["decay.episodes_16d"] == pytest.approx(0.5 / 4, rel=1e-3)
    assert rows["e"]["decay.episodes_16d"] == pytest.approx(0.125, rel=1e-3)


def test_a_storm_of_warnings_is_one_sign():
    storm = [failure("a", 96 + second / 86_400) for second in range(500)]
    assert features(history_of([interval("a")], warnings=storm), at=100)["a"]["signs.count_4d"] == pytest.approx(0.5)


def test_only_hosts_in_service_and_up_are_queried():
    service_intervals = [
        interval("gone", 0, 10),
        interval("arrives", 10),
        interval("later", 11),
        interval("ageless", None),
    ]
    service_intervals += [interval(host) for host in ("down", "open", "back", "fails")]
    service_intervals += [interval("overlap", 0), interval("overlap", 2, 5)]
    failures = [failure("down", 9, 11), failure("open", 1, open=True), failure("back", 9, 10), failure("fails", 10, 12)]
    assert set(features(history_of(service_intervals, failures), at=10)) == {
        "arrives",
        "ageless",
        "back",
        "fails",
        "overlap",
    }


def test_labels_take_the_horizon_half_open_and_follow_the_target():
    failures = [failure("a", 10), failure("b", 17), failure("c", 9), failure("d", 12, category="fan")]
    fleet = Index.of(history_of([interval(host) for host in "abcd"], failures))
    queries = fleet.queries([day(10)])
    assert add_labels(fleet, queries, 7).select("failed", "days").rows() == [
        (True, 0),
        (False, 7),
        (False, 7),
        (True, 2),
    ]
    assert add_labels(fleet, queries, 7, ["dbe"])["failed"].to_list() == [True, False, False, False]


def test_a_lot_is_not_blamed_for_its_racks():
    # Only heat matters, but lot A sits mostly in the hot aisle, so taken alone it fails 2.3 times as often as B.
    cells = [("hot", "A", 300), ("hot", "B", 100), ("cool", "A", 100), ("cool", "B", 300)]
    service_intervals, failures = [], []
    for aisle, lot, size in cells:
        for number in range(size):
            service_intervals.append(interval(f"{aisle}{lot}{number}", aisle=aisle, lot=lot))
            if number % (2 if aisle == "hot" else 20) == 0:
                failures.append(failure(f"{aisle}{lot}{number}", 1 + number % 97 / 4))
    rows = features(history_of(service_intervals, failures), at=30)
    ratio = {
        name: math.exp(rows["hotA1"][name] - rows["coolB1"][name])
        for name in ("cohorts.field.aisle", "cohorts.field.lot")
    }
    assert ratio["cohorts.field.aisle"] == pytest.approx(10, rel=0.2)
    assert ratio["cohorts.field.lot"] == pytest.approx(1, abs=0.1)


def test_neighbours_are_the_rest_of_the_rack():
    service_intervals = [interval(f"h{number}", rack=f"r{number // 4}") for number in range(40)]
    rows = features(history_of(service_intervals, [failure("h39", 1), failure("h0", 99), failure("h1", 99.5)]), at=100)
    assert rows["h2"]["cohorts.neighbours"] > rows["h0"]["cohorts.neighbours"] > 0 > rows["h9"]["cohorts.neighbours"]


def test_constants_and_serial_numbers_are_not_cohorts():
    service_intervals = [
        interval(f"h{number}", site="x", serial=str(number), lot=str(number % 3)) for number in range(20)
    ]
    assert choose_spec(history_of(service_intervals), ["metadata"]).fields == ("lot",)


def test_a_site_score_holds_until_it_is_too_old():
    history = history_of([interval("a"), interval("b")])
    scores = pl.DataFrame({"host": ["a", "a", "b"], "time": [day(99), day(101), day(50)], "score": [7.0, 9.0, 3.0]})
    rows = features(type(history)(**vars(history) | {"site_scores": scores}), at=100)
    assert [rows[host]["health.site_score"] for host in "ab"] == [7, None]
