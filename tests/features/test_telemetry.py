from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hearank.features.index import Index
from hearank.features.spec import FeatureSpec, choose_spec
from hearank.features.table import add_features, feature_names
from hearank.history.fleet import TELEMETRY
from tests.support.fleets import day, history_of, interval


def hour(host, ending, readings, metric="gpu_temp", coverage=1.0):
    statistics = {name: float(getattr(np, name)(readings)) for name in ("mean", "std", "min", "max")}
    return {"host": host, "time": day(ending), "metric": metric, "coverage": coverage, **statistics}


def features(hours, dates, spec=None):
    history = replace(history_of([interval("a"), interval("b")]), telemetry=pl.LazyFrame(hours, schema=TELEMETRY))
    fleet = Index.of(history)
    rows = add_features(
        fleet, fleet.queries([day(date) for date in dates]), spec or choose_spec(history, ["telemetry"])
    )
    return rows.select(feature_names(rows)).rename(lambda name: name.removeprefix("telemetry."))


@pytest.mark.parametrize("level", [0, 1e11])
def test_statistics_are_those_of_the_readings_behind_the_hours(level):
    whole, half = level + np.array([50, 60, 70, 64]), level + np.array([80, 90])
    found = features([hour("a", 9, whole), hour("a", 9.5, half, coverage=0.5)], [10]).row(0)
    readings = np.r_[whole, half]
    assert found == pytest.approx((readings.mean(), readings.std(), readings.min(), readings.max()), rel=1e-5)


def test_only_hours_that_ended_in_the_last_three_days_count():
    endings = {7: 1, 7 + 1 / 24: 20, 10: 30, 10 + 1 / 24: 999}
    found = features([hour("a", ending, [value]) for ending, value in endings.items()], [10])
    assert (found["gpu_temp.min"][0], found["gpu_temp.max"][0]) == (20, 30)


def test_a_host_date_or_metric_without_readings_is_null():
    hours = [hour("a", 9, [50]), hour("b", 19, [300], "power"), hour("b", 9, [70], coverage=0)]
    found = features(hours, [10, 20, 30])
    assert found["gpu_temp.mean"].to_list() == [50, None, None, None, None, None]
    assert found["power.mean"].to_list() == [None, None, None, None, 300, None]


def test_a_model_gets_the_metrics_that_it_was_trained_on():
    found = features([hour("a", 9, [50])], [10], FeatureSpec(["telemetry"], metrics=["power"]))
    assert found.to_dict(as_series=False) == {f"power.{name}": [None, None] for name in ("mean", "std", "min", "max")}


def test_a_host_is_compared_with_those_of_its_model_at_the_same_load():
    # Each host's model, load and temperature.
    hosts = [
        *[("H100", 90, 70)] * 2,
        ("H100", 92, 78),
        *[("H100", 20, 45)] * 3,
        *[("A100", 90, 60)] * 3,
        ("L4", 90, 99),
    ]
    hours = [
        hour(f"h{number}", 9, [value], metric)
        for number, (_, *values) in enumerate(hosts)
        for metric, value in zip(("gpu_util", "gpu_temp"), values, strict=True)
    ]
    history = history_of([interval(f"h{number}", gpu_model=host[0]) for number, host in enumerate(hosts)])
    fleet = Index.of(replace(history, telemetry=pl.LazyFrame(hours, schema=TELEMETRY)))
    rows = add_features(fleet, fleet.queries([day(8), day(10)]), FeatureSpec(["peers"]))
    assert rows.filter(as_of=day(10))["peers.gpu_temp.mean"].to_list() == [0, 0, 8, *[0] * 6, None]
    assert rows.filter(as_of=day(8))["peers.gpu_temp.max"].count() == rows["peers.power.mean"].count() == 0


def test_no_telemetry_gives_no_features():
    assert features([], [10]).columns == []
