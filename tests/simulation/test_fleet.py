import json

import polars as pl
import pytest

from tests.support.fleets import day, simulated


def test_the_seed_decides_the_fleet():
    one, again, other = (simulated(hosts=50, days=100, seed=seed) for seed in (1, 1, 2))
    assert one.events.equals(again.events)
    assert one.service_intervals.equals(again.service_intervals)
    assert not one.events.equals(other.events)


def test_it_has_repairs_replacements_and_new_hosts():
    fleet = simulated(hosts=500, days=200)
    firsts = fleet.service_intervals.group_by("host").agg(pl.min("in_service_from"))
    assert firsts.filter(pl.col("in_service_from") > day(0)).height == pytest.approx(50, abs=3)
    assert fleet.service_intervals.height - 500 == pytest.approx(0.2 * fleet.failures.height, rel=0.3)
    assert fleet.failures.filter(pl.col("start") < pl.col("end").shift().over("host")).is_empty()


def test_the_true_risks_are_true():
    fleet, parts = simulated(hosts=4000, days=200, joining=0, repair_hours=0), []
    for number in range(20, 190, 7):
        failing = fleet.failures.filter(pl.col("start").is_between(day(number), day(number + 7), "left"))["host"]
        parts.append(fleet.true_risk(day(number)).with_columns(failed=pl.col("host").is_in(failing.implode())))
    bands = pl.concat(parts).group_by(pl.col("risk").cut([0.02, 0.1]).alias("band")).agg(pl.sum("risk", "failed"))
    assert bands.height == 3
    assert bands["failed"].to_list() == pytest.approx(bands["risk"].to_list(), rel=0.12)


def test_its_table_and_its_log_tell_of_the_same_incidents(hearank, tmp_path):
    hearank("simulate", "--hosts", 30, "--days", 200, "--seed", 3, "--logs", "--out", tmp_path)
    found = []
    for kind, name in (("failures", "failures.csv"), ("log", "kernel.log")):
        hearank("--store", tmp_path / kind, "import", kind, tmp_path / name)
        incidents = json.loads(hearank("--store", tmp_path / kind, "incidents", "--format", "json").stdout)
        found.append([(incident["host"], incident["start"], incident["category"]) for incident in incidents])
    assert len(found[0]) > 5
    assert found[0] == found[1]


def test_too_large_a_fleet_is_refused(hearank, tmp_path):
    assert "limit" in hearank("simulate", "--hosts", 10**6, "--days", 1000, "--out", tmp_path, status=1).stderr
    assert "limit" in hearank("simulate", "--series", "--series-days", 300, "--out", tmp_path, status=1).stderr
