import json

import polars as pl
import pytest

from hearank.core.errors import NotEnoughDataError
from hearank.core.times import DAY
from hearank.domain.observation import Coverage
from hearank.evaluation.metrics import summarise
from hearank.evaluation.scorecard import BIAS
from hearank.queries.backtest import backtest
from hearank.queries.scorecard import scorecard
from hearank.settings import Settings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store import evidence, lists, site_scores
from tests.support.diagnostics import codes
from tests.support.track_record import FORMULA, HOSTS, TODAY, add_fleet, add_list, ago, first


def judge(store, **options):
    return scorecard(store, Settings(), TODAY, **options)


def test_a_worked_example(store):
    within = [("gpu-1", ago(20)), ("gpu-5", ago(18)), ("gpu-30", ago(14)), ("gpu-30", ago(13, hours=-1))]
    add_fleet(store, [*within, ("gpu-2", ago(13)), ("gpu-3", ago(1))])  # gpu-2 fails just as the first horizon ends
    add_list(store, ago(20))
    add_list(store, ago(10))  # meets no failure
    add_list(store, ago(6))  # its horizon has not passed
    card = judge(store)

    assert card.by_list().select("as_of", "failed").rows() == [(ago(20), 3), (ago(10), 0)]
    assert [hit.value for hit in card["list"].hits.values()] == pytest.approx([1 / 3, 2 / 3])
    assert card["count"].hits[5].value == pytest.approx(0.05)  # all tie, so it is as good as chance
    assert card.missed.rows() == [("gpu-30", ago(14), "dbe", 30, 40), ("gpu-5", ago(18), "dbe", 5, 40)]
    assert card.deciles["observed"].sum() == 3
    assert card["list"].hits[5].low is None
    assert "too short" in card.verdict()


def test_a_failure_is_missed_only_if_every_list_before_it_missed_it(store):
    add_fleet(store, [("gpu-9", ago(8)), ("gpu-20", ago(8))], until_today=True)
    add_list(store, ago(12), first("gpu-9"))
    add_list(store, ago(11), first("gpu-1", "gpu-2", "gpu-20"))
    card = judge(store)
    assert (card.failures, card.missed.select("host", "best_rank").rows()) == (2, [("gpu-20", 3)])


def test_a_day_counts_once_by_its_first_published_list(store):
    add_fleet(store, [("gpu-9", ago(8))], until_today=True)
    add_list(store, ago(10), created=TODAY)
    add_list(store, ago(10, hours=2), first("gpu-9"))
    add_list(store, ago(10, hours=3))
    assert judge(store, kind="all").by_list().select("as_of", "list@5%").rows() == [(ago(10, hours=2), 1)]


def test_it_says_which_lists_it_judges_and_mixes_them_only_when_asked(store):
    add_fleet(store, [("gpu-1", ago(8))], until_today=True)
    add_list(store, ago(12), created=TODAY)
    assert judge(store).subject() == f"1 backdated list, {ago(12).date()}"
    assert "afterwards" in judge(store).notes[0]
    with pytest.raises(NotEnoughDataError, match="No published list"):
        judge(store, kind="published")

    add_list(store, ago(11), created=ago(11, hours=9))
    assert judge(store).subject() == f"1 published list, {ago(11).date()}"
    assert judge(store).notes[0] == BIAS
    assert "Left out: 1 backdated list" in judge(store).notes[1]
    assert judge(store, kind="all").subject().startswith("1 published list and 1 backdated list")


def test_the_silence_after_a_record_stops_is_not_judged(store):
    add_fleet(store, [(host, ago(100, hours=-6 * place)) for place, host in enumerate(HOSTS)])
    for days in (108, 104, 50):
        add_list(store, ago(days))
    assert [outcome.as_of for outcome in judge(store).outcomes] == [ago(108)]


def test_no_time_after_a_files_last_row_is_judged_unless_its_span_is_stated(store):
    add_fleet(store, [("gpu-1", ago(15)), ("gpu-2", ago(10))])
    for days in (20, 17, 12):
        add_list(store, ago(days))
    assert [outcome.as_of for outcome in judge(store).outcomes] == [ago(20), ago(17)]
    evidence.add_import(store, "none", covers=Coverage(ago(10), TODAY))
    assert judge(store).last == ago(12)


def test_the_sites_own_score_is_a_baseline(store):
    add_fleet(store, [("gpu-33", ago(8))], until_today=True)
    scores = {"host": HOSTS, "time": ago(11), "score": [float(host == "gpu-33") for host in HOSTS]}
    site_scores.add_site_scores(store, pl.DataFrame(scores))
    add_list(store, ago(10))
    card = judge(store)
    assert (card.rival.label, card.rival.hits[5].value, card.lead.value) == ("Site's health score", 1, -1)


@pytest.mark.parametrize(("order", "verb"), [(HOSTS, "beats"), (HOSTS[::-1], "trails")])
def test_a_long_record_gets_a_verdict(store, order, verb):
    add_fleet(store, [("gpu-1", ago(days - 1)) for days in range(7, 200, 14)])
    for days in range(7, 200, 14):
        add_list(store, ago(days), order)
    if verb == "beats":  # or the health rules, which also see gpu-1's failures, would do as well
        site_scores.add_site_scores(
            store, pl.DataFrame({"host": "gpu-2", "time": [ago(days) for days in range(7, 200, 7)], "score": 1.0})
        )
    assert f"the list {verb}" in judge(store).verdict()
    assert len(judge(store, days=30).outcomes) == 3


def test_a_damaged_list_is_passed_over(store, caplog):
    add_fleet(store, [("gpu-1", ago(8))], until_today=True)
    for days in (12, 11):
        add_list(store, ago(days))
    lists.list_path(store, ago(12)).write_text("cut short")
    assert len(judge(store).outcomes) == 1
    assert "store.damaged" in codes(caplog)


def test_it_agrees_with_the_backtest(store, hearank, tmp_path):
    fleet = simulate(Scenario(hosts=300, days=200), TODAY)
    evidence.add_import(
        store, "simulation", events=fleet.events, service_intervals=fleet.service_intervals, simulated=True
    )
    config = tmp_path / "quick.toml"
    config.write_text("[training]\nranker = 'decayed-count'\nhorizon_days = 14\ntarget = ['dbe', 'gpu_lost']")
    hearank("train", "--config", config, "--as-of", ago(70))
    for days in (70, 49, 28):
        hearank("rank", "--config", config, "--as-of", ago(days))
    card = judge(store)  # without that configuration: a list is judged on what its model was to predict

    settings = Settings(training={"ranker": "decayed-count", "horizon_days": 14, "target": ["dbe", "gpu_lost"]})
    rankers = ["default", "count", "health"]
    scores = backtest(store, settings, start=ago(70), end=ago(70) + 42 * DAY, step_days=21, rankers=rankers).scores
    for ours, theirs in zip(["list", "count", "health"], rankers, strict=True):
        expected = summarise(scores.filter(ranker=theirs))
        assert [hit.value for hit in card[ours].hits.values()] == pytest.approx(
            [expected["hit@5%"], expected["hit@20%"]]
        )


def test_the_command_in_every_format(store, hearank):
    hosts = [*HOSTS[:39], FORMULA]
    add_fleet(store, [("gpu-1", ago(8)), (FORMULA, ago(8))], hosts, until_today=True)
    assert "no list yet" in hearank("scorecard", status=1).stderr
    add_list(store, ago(2), hosts)
    assert "No list can be judged yet" in hearank("scorecard", status=1).stderr
    add_list(store, ago(10), hosts)

    table = hearank("scorecard").stdout
    assert all(text in table for text in ("1 published list", "50%", "Missed: 1 of 2 failures", FORMULA, BIAS))
    document = json.loads(hearank("scorecard", "--format", "json").stdout)
    assert document["rankers"][0]["hit@5%"] == {"value": 0.5, "low": None, "high": None}
    assert (document["published"], document["missed"][0]["host"]) == (1, FORMULA)
    assert hearank("scorecard", "--format", "csv").stdout.startswith("as_of,published,model,failed,list@5%")
    assert f"\n'{FORMULA}," in hearank("scorecard", "--missed", "--format", "csv").stdout
    assert "judged yet" not in hearank("scorecard", "--as-of", ago(3)).stderr
    assert "judged yet" in hearank("scorecard", "--as-of", ago(4), status=1).stderr
