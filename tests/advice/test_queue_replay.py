import json

import polars as pl
import pytest

from hearank.advice.queue_replay import compare_queues
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store.evidence import add_import
from tests.support.fleets import day

FLEET = Scenario(hosts=128, days=100, daily_rate=0.02, host_variance=6, burst=0, replaced=0, joining=0, repair_hours=1)


@pytest.fixture
def fleet(store):
    fleet = simulate(FLEET, day(100), keep_truth=True)
    add_import(store, "simulation", events=fleet.events, service_intervals=fleet.service_intervals, simulated=True)
    return fleet


def replayed(store, fleet, risk, **options):
    lists = [fleet.true_risk(day(days)).with_columns(as_of=day(days)) for days in range(14, 90, 7)]
    scores = pl.concat(lists).with_columns(score=risk, probability=risk, ranker=pl.lit("given"))
    settings = Settings()
    return compare_queues(load_history(store, settings), settings, scores, settings.impact.job(), "rack", **options)


def test_true_risks_spare_large_jobs_and_the_fleet_is_as_busy_as_asked(store, fleet):
    replay = replayed(store, fleet, pl.col("risk"), use=0.6, draws=2)
    topology, _, ranker = replay.policies
    assert ranker.against_topology["large_job_stops"].high < 0
    assert ranker.against_topology["gpu_hours_lost"].value < -0.2
    assert topology.use == pytest.approx(0.6, abs=0.05)
    assert (replay.large_from_hosts, replay.simulated) == (8, True)


def test_a_list_that_is_upside_down_does_harm(store, fleet):
    _, count, ranker = replayed(store, fleet, 1 - pl.col("risk"), use=0.6, draws=1).policies
    assert ranker.figures["large_job_stops"].value > 1.5 * count.figures["large_job_stops"].value


def test_the_command_needs_a_level_and_prints_each_policy(hearank, fleet):
    command = "impact", "queue", "--ranker", "decayed-count", "--from", day(50), "--draws", 1
    assert "--by" in hearank(*command, status=1).stderr
    assert "decayed-count against count" in hearank(*command, "--by", "rack").stdout
    policies = json.loads(hearank(*command, "--by", "racks", "--format", "json").stdout)["policies"]
    assert [row["policy"] for row in policies] == ["topology", "count", "decayed-count"]
    assert policies[0]["large_job_stops_against_topology"] is None
    assert policies[2]["wait_hours_low"] <= policies[2]["wait_hours"] <= policies[2]["wait_hours_high"]
