import json
import subprocess
import sys

import polars as pl
import pytest

from tests.support.diagnostics import codes
from tests.support.fleets import day, fill_simulated
from tests.support.needs import shared_file

TRACES = {
    "infinitehbd": ("fault_trace.json", "--from 2024-08-01 --to 2025-03-06 --step 1d --retrain-days 28", 0.61),
    "titan": ("gc_full.csv", "--from 2017-07-03 --to 2017-12-18 --step 14d --retrain-days 182", 0.825),
}


def assert_warned_alike(result, referee, data, scores):
    document = json.loads(result.stdout)
    theirs = json.loads(subprocess.check_output([sys.executable, referee, data, scores, "--warned", "--json"]))
    ours = {row["ranker"]: row for row in document["rankers"]}
    assert theirs
    for row in theirs:
        assert document["failures"] == row["failures"]
        for metric in ("warned@5%", "warned@1%"):
            assert ours[row["ranker"]][metric] == pytest.approx(row[metric])


def test_an_independent_judge_agrees_on_the_warned_shares_of_hourly_lists(hearank, tmp_path):
    published, scores = shared_file("data/infinitehbd/fault_trace.json"), tmp_path / "s.parquet"
    hearank("import", "trace", "infinitehbd", published)
    options = "--from 2024-06-20 --to 2024-07-04 --step 1h --rankers count --format json"
    result = hearank("backtest", *options.split(), "--scores", scores)
    assert_warned_alike(result, shared_file("tools/referee.py"), published.parent, scores)


@pytest.mark.parametrize("trace", ["infinitehbd", pytest.param("titan", marks=pytest.mark.long)])
def test_an_independent_judge_agrees_on_the_real_traces(hearank, tmp_path, trace):
    name, dates, least_auc = TRACES[trace]
    published, referee, scores = (
        shared_file(f"data/{trace}/{name}"),
        shared_file("tools/referee.py"),
        tmp_path / "s.parquet",
    )
    hearank("import", "trace", trace, published)
    result = hearank("backtest", *dates.split(), "--rankers", "default,count", "--scores", scores, "--format", "json")
    ours = {row["ranker"]: row for row in json.loads(result.stdout)["rankers"]}
    theirs = json.loads(subprocess.check_output([sys.executable, referee, published.parent, scores, "--json"]))
    assert len(theirs) == 2
    for row in theirs:
        for metric in ("auc", "ndcg@5", "ndcg@10", "ndcg@20", "hit@5%"):
            assert ours[row["ranker"]][metric] == pytest.approx(row[metric], abs=0.001)
    assert_warned_alike(result, referee, published.parent, scores)
    assert ours["default"]["auc"] > least_auc
    assert ours["default"]["expected"] == pytest.approx(ours["default"]["observed"], rel=0.25)


def test_it_scores_as_train_and_rank_would_have(hearank, store, tmp_path):
    fill_simulated(store, hosts=100, days=200, daily_rate=0.01)
    dates = "--from", day(150).date(), "--to", day(300).date()
    result = hearank("backtest", *dates, "--rankers", "default", "--scores", tmp_path / "s.parquet")
    assert "count" in result.stdout
    assert "record.stops" in codes(result)
    assert "`default`" not in result.stderr
    scores = pl.read_parquet(tmp_path / "s.parquet")
    assert scores["ranker"].unique().to_list() == ["default"]
    assert scores["as_of"].max() == day(185)  # the next horizon would pass the last failure

    hearank("train", "--as-of", day(150).date())
    hearank("rank", "--as-of", day(164).date())
    listed = json.loads(hearank("top", "--percent", 100, "--as-of", day(164).date(), "--format", "json").stdout)
    expected = dict(scores.filter(as_of=day(164)).select("host", "probability").rows())
    assert {host["host"]: host["probability"] for host in listed["hosts"]} == pytest.approx(expected, rel=1e-5)


def test_default_is_the_configured_ranker(hearank, store, tmp_path):
    fill_simulated(store, hosts=100, days=200, daily_rate=0.01)
    (tmp_path / "c.toml").write_text("[training]\nranker = 'count'\n")
    result = hearank("backtest", "--rankers", "default", "--config", tmp_path / "c.toml", "--format", "json")
    one, other = json.loads(result.stdout)["rankers"]
    assert one["auc"] == other["auc"]
    assert "`default` stands for count" in result.stderr
    replayed = hearank("impact", "replay", "--job-days", 30, "--config", tmp_path / "c.toml")
    assert "`default` stands for count" in replayed.stderr


def test_dates_that_cannot_be_judged_are_refused_with_those_that_can(hearank, store):
    fill_simulated(store, hosts=100, days=60, daily_rate=0.01)
    assert "between 2024-01-" in hearank("backtest", "--from", "2025-01-01", status=1).stderr
    assert "Choose from" in hearank("backtest", "--rankers", "magic", status=1).stderr


def test_lists_may_be_hours_apart(hearank, store, tmp_path):
    fill_simulated(store, hosts=60, days=100, daily_rate=0.02)
    options = "--from", day(70).date(), "--to", day(80).date(), "--rankers", "count"
    table = hearank("backtest", *options, "--step", "6h", "--scores", tmp_path / "s.parquet").stdout
    assert "warned@1%" in table
    times = pl.read_parquet(tmp_path / "s.parquet")["as_of"].unique().sort()
    assert times.to_list() == [day(70 + quarter / 4) for quarter in range(41)]
    # No failure lies between the first list and the last if they are the same.
    (alone,) = json.loads(hearank("backtest", *options, "--step", "1y", "--format", "json").stdout)["rankers"]
    assert alone["warned@5%"] is None


def test_lists_may_be_ranked_and_judged_for_another_horizon(hearank, store, tmp_path):
    fleet = fill_simulated(store, hosts=60, days=100, daily_rate=0.02)
    options = "--from", day(70).date(), "--to", day(80).date(), "--rankers", "prior", "--step", "1d"
    table = hearank("backtest", *options, "--horizon", "12h", "--scores", tmp_path / "s.parquet").stdout
    assert "over 12 h" in table
    scores, start = pl.read_parquet(tmp_path / "s.parquet"), pl.col("start")
    mornings = fleet.failures.filter(start.is_between(day(70), day(81)), start.dt.hour() < 12)
    struck = mornings.select("host", as_of=start.dt.truncate("1d")).join(scores, on=["host", "as_of"])
    assert struck["failed"].sum() == struck.height == scores["failed"].sum() > 0

    hearank("train", "--ranker", "prior", "--as-of", day(70).date())
    hearank("rank", "--as-of", day(75).date())
    asked = "--percent", 100, "--horizon", "12h", "--as-of", day(75).date(), "--format", "json"
    listed = {host["host"]: host["probability"] for host in json.loads(hearank("top", *asked).stdout)["hosts"]}
    assert listed == pytest.approx(dict(scores.filter(as_of=day(75)).select("host", "probability").rows()), rel=1e-4)


def test_a_step_that_cannot_be_taken_is_refused_with_a_remedy(hearank, store):
    fill_simulated(store, hosts=400, days=100)
    assert "at most 100,000. Give a longer --step" in hearank("backtest", "--step", "1s", status=1).stderr
    assert "or fewer --rankers" in hearank("backtest", "--step", "1m", status=1).stderr
    for step in ("0s", "1500ms"):
        assert "whole number of seconds" in hearank("backtest", "--step", step, status=1).stderr
