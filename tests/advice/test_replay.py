import json

import numpy as np
import polars as pl
import pytest

from tests.support.needs import shared_file
from tests.support.outages import day, record_fleet

HOSTS = [f"h{i:02}" for i in range(20)]
# Four hosts take turns to fail, one each day.
OUTAGES = [(HOSTS[number % 4], number + 0.25, number + 0.5) for number in range(120)]
WEEKS = range(56, 112, 7)


@pytest.fixture
def replay(hearank):
    def run(*options):
        report = json.loads(hearank("impact", "replay", *options, "--format", "json").stdout)
        return report | {row["placement"]: row for row in report["placements"]}

    return run


@pytest.fixture
def scores(tmp_path):
    def write(score_of, **columns):
        rows = [{"as_of": day(week), "host": host, "score": score_of(host, week)} for week in WEEKS for host in HOSTS]
        pl.DataFrame(rows).with_columns(ranker=pl.lit("mine"), **columns).write_parquet(tmp_path / "scores.parquet")
        return tmp_path / "scores.parquet"

    return write


def test_a_ranking_that_knows_the_bad_hosts_avoids_every_failure(store, replay, hearank, scores):
    record_fleet(store, HOSTS, OUTAGES)
    file = scores(lambda host, week: float(host < "h04"), probability=pl.col("score") * 0.8)
    report = replay("--scores", file)
    mine, random = report["mine"], report["random"]
    assert (report["jobs"], report["gpus"]) == (8, 80)
    assert (mine["stops"], mine["predicted_stops"], mine["fewer_stops"], report["count"]["stops"]) == (0, 0, 1, 0)
    assert mine["tor"] == pytest.approx(mine["predicted_tor"], abs=1e-3)
    assert 2 * 8 * 0.8 < random["stops"] < 4 * 8  # about two bad hosts a job, and a few more as replacements
    assert mine["monthly_saving"] == pytest.approx((mine["tor"] - random["tor"]) * 80 * 730 * 2)
    assert 0 < mine["monthly_saving_low"] <= mine["monthly_saving"] <= mine["monthly_saving_high"]
    assert report == replay("--scores", file) != replay("--scores", file, "--seed", 1)
    assert 0.7 < mine["fewer_stops_low"] < 0.9  # none of about 20 stops is no proof that there never will be one
    assert f"100% ({mine['fewer_stops_low']:.0%} to 100%)" in hearank("impact", "replay", "--scores", file).stdout


def test_a_backward_ranking_loses_and_a_full_fleet_saves_nothing(store, replay, scores):
    record_fleet(store, HOSTS, OUTAGES)
    file = scores(lambda host, week: float(host >= "h04"))
    mine = replay("--scores", file)["mine"]
    assert mine["monthly_saving_high"] < 0
    assert mine["predicted_tor"] is None
    assert replay("--scores", file, "--share", 1)["mine"]["monthly_saving"] == pytest.approx(0)


def test_no_placement_sees_the_failures_that_it_is_about_to_meet(store, replay):
    # Each host fails once, so the past says nothing of who is next. Only a peek could dodge most failures.
    hosts = [f"h{i:03}" for i in np.random.default_rng(0).permutation(400)]
    record_fleet(store, hosts, [(host, i / 2, i / 2) for i, host in enumerate(hosts[:100])])
    report = replay("--from", "2025-01-08", "--ranker", "decayed-count")
    assert report["jobs"] == 6
    assert report["decayed-count"]["fewer_stops"] < 0.15
    assert report["count"]["fewer_stops"] < 0.15


def test_what_cannot_be_replayed_is_refused(store, hearank, scores, tmp_path):
    def refusal(*options):
        return hearank("impact", "replay", *options, status=1).stderr

    assert "hearank import hosts" in refusal()
    record_fleet(store, HOSTS, OUTAGES)
    file = scores(lambda host, week: 0.0)
    assert "the hosts have 160" in refusal("--scores", file, "--gpus", 161)
    assert "No job of 100 days fits" in refusal("--scores", file, "--job-days", 100)
    assert "no scores of 'min'. Did you mean 'mine'?" in refusal("--scores", file, "--ranker", "min")
    assert "no ranker 'mine'" in refusal("--ranker", "mine")
    assert "rows without" in refusal("--scores", scores(lambda host, week: float("nan")))
    assert "as Parquet" in refusal("--scores", tmp_path / "missing.parquet")


@pytest.mark.long
def test_on_the_infinitehbd_trace_the_safest_half_stops_less(hearank, replay):
    for table in ("hosts", "failures"):
        hearank("import", table, shared_file(f"data/infinitehbd/{table}.csv"))
    ranked = replay("--from", "2024-08-01", "--to", "2025-03-06")["default"]
    assert ranked["fewer_stops_low"] > 0
    assert ranked["tor"] == pytest.approx(ranked["tor_at_observed_rate"], rel=0.01)
