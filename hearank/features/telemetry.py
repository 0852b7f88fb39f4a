"""The paper's hybrid: mean, deviation, minimum and maximum of each metric over the last three days."""

from datetime import datetime, timedelta

import polars as pl

from hearank.features.index import SURVEYED, Index
from hearank.features.spec import FeatureSpec

WINDOW = timedelta(days=3)

_HOURLY_MEAN, _WEIGHT = pl.col("mean"), pl.col("coverage") / pl.sum("coverage")
_MEAN = (_HOURLY_MEAN * _WEIGHT).sum()
_STATISTICS = {
    "mean": _MEAN,
    # Of the readings themselves: their spread within each hour, and that between the hours.
    "std": ((pl.col("std").fill_null(0) ** 2 + (_HOURLY_MEAN - _MEAN) ** 2) * _WEIGHT).sum().sqrt(),
    "min": pl.min("min"),
    "max": pl.max("max"),
}


def telemetry(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    """A host with no readings gets nulls, not zeros."""
    named = queries.with_columns(now=SURVEYED).select(index.names()).with_row_index()
    columns = {f"{metric}.{statistic}": pl.Float64() for metric in spec.metrics for statistic in _STATISTICS}
    # A date at a time, so that only three days of a large fleet's telemetry are ever in memory.
    days = [day.join(_window(index, day["as_of"][0]), on="host", how="left") for _, day in named.group_by("as_of")]
    every = pl.concat([pl.DataFrame(schema={"index": named.schema["index"], **columns}), *days], how="diagonal")
    return every.sort("index").select(list(columns))


def _window(index: Index, as_of: datetime) -> pl.DataFrame:
    recent = pl.col("time").is_between(as_of - WINDOW, as_of, "right")
    statistics = (
        index.history.telemetry.filter(recent, pl.col("coverage") > 0, _HOURLY_MEAN.is_not_null())
        .group_by("host", "metric")
        .agg(**_STATISTICS)
        .collect()
        .unpivot(index=["host", "metric"])
    )
    return statistics.select("host", "value", name=pl.format("{}.{}", "metric", "variable")).pivot("name", index="host")
