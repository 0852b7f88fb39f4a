"""How far a host's last three days lay from those of its peers: the hosts of its GPU model, at the same load."""

from datetime import datetime

import polars as pl

from hearank.features.index import INTERVAL, Index
from hearank.features.spec import FeatureSpec
from hearank.features.telemetry import by_date, recent_hours

_METRICS = ("gpu_temp", "memory_temp", "power", "sm_clock")
# Telemetry is kept by host, so one odd card shows in the extremes.
_STATISTICS = ("mean", "min", "max")
_LOAD, _LOAD_STEP = "gpu_util", 5  # percent
_LEAST_HOSTS = 3  # with fewer, the median cannot tell which is odd


def peers(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    return by_date(index, queries, _METRICS, _STATISTICS, _excess)


def _excess(index: Index, as_of: datetime) -> pl.LazyFrame:
    hours, model = recent_hours(index, as_of), index.service_intervals.value(index.field("gpu_model"), INTERVAL)
    models = index.in_service([as_of]).select(index.names()[1], model=model)
    loads = hours.filter(metric=_LOAD).group_by("host", "time").agg(load=pl.mean("mean") // _LOAD_STEP)
    alike, readings = ("metric", "model", "load"), pl.col(_STATISTICS)
    return (
        hours.filter(pl.col("metric").is_in(_METRICS))
        .join(loads, on=["host", "time"])
        .join(models.lazy(), on="host")
        .filter(pl.col("host").n_unique().over(alike) >= _LEAST_HOSTS)
        .with_columns(readings - readings.median().over(alike))
        .group_by("host", "metric")
        .agg(readings.mean().round(6))
    )
