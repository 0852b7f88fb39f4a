"""Time that nobody observed is not judged as health, by anything that judges."""

import json

import polars as pl
import pytest

from hearank.core.errors import NotEnoughDataError
from hearank.domain.observation import Coverage
from hearank.evaluation.drift import calibration_drift
from hearank.history.loading import load_history
from hearank.queries.backtest import backtest
from hearank.queries.scorecard import scorecard
from hearank.queries.studies import run_study
from hearank.settings import Settings
from hearank.store import lists
from hearank.store.evidence import add_import
from tests.support.fleets import day, failure, frames, interval, simulated
from tests.support.lists import make_list

HOSTS = [f"h{number:03}" for number in range(100)]
# Hosts take turns, four a day, so in any week 28 of the 100 fail.
STEADY = [failure(HOSTS[number % 100], number / 4 + 0.1) for number in range(800)]
AROUND_A_HOLE = [(0, 120), (160, 200)]


def record(store, service_intervals, events, spans):
    """Import only the failures that lie in these spans: days from and until, and perhaps one host."""
    add_import(store, "hosts", service_intervals=service_intervals)
    for since, until, *host in spans:
        seen = events.filter(pl.col("start").is_between(day(since), day(until), "left"))
        seen = seen.filter(pl.col("host").is_in(host)) if host else seen
        add_import(store, "failures", events=seen, covers=Coverage(day(since), day(until), *host))


def record_steady(store, spans=AROUND_A_HOLE):
    record(store, *frames([interval(host) for host in HOSTS], STEADY), spans)


def steady_list(when):
    return make_list(dict.fromkeys(HOSTS, 0.28), as_of=day(when))


def test_a_backtest_expects_as_many_failures_as_were_seen(store, caplog):
    # Hosts are alike, so that a ranker has no excuse for missing their rate.
    alike = {"host_variance": 0, "lot_variance": 0, "rack_variance": 0, "burst": 0, "joining": 0}
    fleet = simulated(hosts=600, days=300, daily_rate=0.02, **alike)
    record(store, fleet.service_intervals, fleet.events, [(0, 200), (250, 300)])
    result = backtest(store, Settings(), start=day(170), end=day(280), step_days=1, retrain_days=200, rankers=["count"])

    totals = result.comparison["count"].calibration
    assert totals["expected"] == pytest.approx(totals["observed"], rel=0.1)
    assert result.scores["probability"].sum() > 1.5 * totals["observed"]  # had the hole passed for health
    # From day 197 to day 246, under half of the next week was seen.
    assert (result.comparison.dates, result.document()["unobserved_dates"]) == (61, 50)
    assert "Left out: 50 dates" in caplog.text
    assert result.scores.columns == ["ranker", "as_of", "host", "score", "probability", "failed", "observed"]
    assert result.scores["as_of"].n_unique() == 111


def test_the_scorecard_weighs_a_list_by_what_was_seen_of_its_week(store):
    record_steady(store)
    for when in (100, 115, 118, 130):  # with 7, 5, 2 and 0 days seen
        lists.save_list(store, steady_list(when))
    card = scorecard(store, Settings(), day(200))

    assert card.by_list().select("as_of", "failed").rows() == [(day(100), 28), (day(115), 20)]
    assert card.deciles["rows"].sum() == pytest.approx(100 + 20 + 80 * 5 / 7)
    assert card["list"].curve[-1] == pytest.approx(1)
    assert [note for note in card.notes if "left out" in note.lower()] == [
        "Left out: 2 lists after which hosts were observed for under half of the time."
    ]


def test_the_scorecard_says_when_no_list_was_observed(store):
    record_steady(store)
    lists.save_list(store, steady_list(130))
    with pytest.raises(NotEnoughDataError, match="Left out: 1 list after which"):
        scorecard(store, Settings(), day(200))


def test_unobserved_hosts_are_neither_healthy_nor_unknown(store):
    record_steady(store, [(0, 100), (130, 200), *((100, 130, host) for host in HOSTS[:60])])
    lists.save_list(store, steady_list(100))
    card = scorecard(store, Settings(), day(200))
    assert (card.deciles["rows"].sum(), card.outcomes[0].unknown_hosts) == (60, 0)


@pytest.mark.parametrize("when", [116, 130])
def test_a_hole_is_not_drift(store, when):
    record_steady(store)
    # Within a factor of 1.5 of the truth, but not of the failures in four days out of seven.
    past = make_list(dict.fromkeys(HOSTS, 0.36), as_of=day(when))
    assert calibration_drift(past, load_history(store, Settings(), day(200)), []) == []


def test_a_study_leaves_the_hole_out_of_its_rates(store):
    record_steady(store)
    options = {"start": day(99), "end": day(190), "step_days": 7, "ranker": "count"}
    found = run_study(store, Settings(), "cold-start", **options)
    (stage,) = found.tables[0].rows
    assert (stage["rows"], stage["failed"].value) == (800, pytest.approx(0.28))
    assert "Left out: 6 dates" in found.notes[0]
    with pytest.raises(NotEnoughDataError, match="observed for under half"):
        run_study(store, Settings(), "horizon", start=day(121), end=day(125), ranker="count")


def test_failures_do_not_concentrate_on_the_hosts_that_were_watched_longer(store):
    record_steady(store, [(0, 25), *((25, 200, host) for host in HOSTS[:10])])
    overall = run_study(store, Settings(), "concentration").tables[0].rows[-1]
    assert overall["top_share"] == pytest.approx(80 / 170)
    assert overall["if_alike"].low < overall["top_share"] < overall["if_alike"].high


def test_no_job_is_replayed_through_a_hole(store, hearank):
    record_steady(store)
    replay = "impact", "replay", "--ranker", "count", "--from"
    report = json.loads(hearank(*replay, day(106).date(), "--to", day(169).date(), "--format", "json").stdout)
    assert report["jobs"] == 4
    assert "Left out: 6 jobs" in report["notes"][-1]
    assert "observed for under half" in hearank(*replay, day(125).date(), "--to", day(140).date(), status=1).stderr
