import numpy as np
import polars as pl
import pytest

from hearank.evaluation.comparison import compare
from hearank.evaluation.intervals import Bootstrap
from tests.support.fleets import day


def scores(skills, dates=30):
    random = np.random.default_rng(0)
    failed = random.random(dates * 200) < 0.05
    rows = pl.DataFrame({"as_of": [day(7 * (row // 200)) for row in range(len(failed))], "failed": failed})
    return pl.concat(
        rows.with_columns(ranker=pl.lit(name), score=random.normal(failed * skill), probability=0.05, observed=1.0)
        for name, skill in skills.items()
    )


def test_intervals_cover_the_truth_although_weeks_overlap():
    random, bootstrap = np.random.default_rng(0), Bootstrap.over(140, step_days=1, horizon_days=7)
    covered = []
    for _ in range(300):
        weekly = np.convolve(random.normal(0.5, 0.2, 146), np.ones(7) / 7, "valid")
        covered.append(bootstrap.estimate(weekly.mean(), weekly[bootstrap.draws].mean(axis=1)).side_of(0.5) == 0)
    assert 0.9 <= np.mean(covered) <= 0.99


def test_it_says_who_wins_and_who_cannot_be_told_apart():
    comparison = compare(scores({"default": 2, "cox": 1, "mlp": 1, "count": 0}), 7)
    assert comparison.results[0].ranker == "default"
    assert "default: beats" in comparison["default"].verdict()
    assert "can't be told apart from mlp on AUC" in comparison["cox"].verdict()
    assert "no better than chance" in comparison["count"].verdict()


def test_a_few_dates_get_no_interval():
    result = compare(scores({"default": 2, "count": 0}, dates=4), 7)["default"]
    assert result.metrics["auc"].low is None
    assert "too few dates" in result.verdict()


def test_repeating_a_list_every_few_hours_does_not_narrow_its_interval():
    daily = scores({"count": 1}, dates=60).with_columns(as_of=day(0) + (pl.col("as_of") - day(0)) / 7)
    often = pl.concat(daily.with_columns(pl.col("as_of") + pl.duration(hours=hour)) for hour in range(0, 24, 6))
    once, repeated = (compare(rows, 7)["count"].metrics["auc"] for rows in (daily, often))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_over_a_short_horizon_one_failure_is_in_only_a_few_lists():
    hourly = scores({"count": 1}, dates=1200).with_columns(as_of=day(0) + (pl.col("as_of") - day(0)) / (7 * 24))
    hourly = hourly.with_columns(failed=pl.col("failed") & (pl.int_range(pl.len()) % 200 < 40))
    hits = compare(hourly, 0.25, alike_days=7)["count"].metrics["hit@5%"]
    assert 0.01 < hits.high - hits.low < 0.15
