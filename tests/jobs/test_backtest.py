import json
import subprocess
import sys

import polars as pl
import pytest

from tests.support.fleets import day, fill_simulated
from tests.support.needs import shared_file

TRACES = {
    "infinitehbd": ("fault_trace.json", "--from 2024-08-01 --to 2025-03-06 --step-days 1 --retrain-days 28", 0.61),
    "titan": ("gc_full.csv", "--from 2017-07-03 --to 2017-12-18 --step-days 14 --retrain-days 182", 0.825),
}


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
    assert ours["default"]["auc"] > least_auc
    assert ours["default"]["expected"] == pytest.approx(ours["default"]["observed"], rel=0.25)


def test_it_scores_as_train_and_rank_would_have(hearank, store, tmp_path):
    fill_simulated(store, hosts=100, days=200, daily_rate=0.01)
    dates = "--from", day(150).date(), "--to", day(300).date()
    result = hearank("backtest", *dates, "--rankers", "default", "--scores", tmp_path / "s.parquet")
    assert "count" in result.stdout
    assert "left out" in result.stderr
    assert "stands for" not in result.stderr
    scores = pl.read_parquet(tmp_path / "s.parquet")
    assert scores["ranker"].unique().to_list() == ["default"]
    assert scores["as_of"].max() == day(192)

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
