import polars as pl
import pytest

from hearank.core.errors import InputError
from hearank.core.times import HOUR
from hearank.simulation.telemetry import Precursor, simulate_telemetry
from tests.support.fleets import simulated

FLEET = simulated(hosts=30, days=40, daily_rate=0.03, joining=0.3)
MIDDLE = pl.col("time") - HOUR / 2


def test_a_seed_fixes_the_readings():
    assert simulate_telemetry(FLEET, 5).equals(simulate_telemetry(FLEET, 5))
    assert not simulate_telemetry(FLEET, 5).equals(simulate_telemetry(FLEET, 5, seed=1))


def test_a_host_reports_only_while_it_is_in_service_and_up():
    hours = simulate_telemetry(FLEET, 100).filter(metric="power")
    joined = FLEET.service_intervals.group_by("host").agg(pl.min("in_service_from"))
    assert hours["host"].n_unique() == 30
    assert hours.join(joined, on="host").filter(MIDDLE.lt(pl.col("in_service_from"))).is_empty()
    assert hours.join(FLEET.failures, on="host").filter(MIDDLE.is_between("start", "end", "left")).is_empty()


def test_a_precursor_changes_one_metric_and_only_before_failures():
    plain = simulate_telemetry(FLEET, 40)
    planted = simulate_telemetry(FLEET, 40, precursor=Precursor("power", rise=100, hours=10))
    changed = planted.with_columns(rise=pl.col("mean") - plain["mean"]).filter(pl.col("rise") != 0)
    assert changed["metric"].unique().to_list() == ["power"]
    assert 90 < changed["rise"].max() <= 100
    ahead = changed.join(FLEET.failures, on="host").filter((pl.col("start") - MIDDLE).is_between(0 * HOUR, 10 * HOUR))
    assert ahead.n_unique(["host", "time"]) == changed.height


def test_what_cannot_be_simulated_is_refused():
    with pytest.raises(InputError, match="Plant it in one of"):
        simulate_telemetry(FLEET, 5, precursor=Precursor("voltage"))
    with pytest.raises(InputError, match="host-hours"):
        simulate_telemetry(simulated(hosts=10_000, days=30), 30)
