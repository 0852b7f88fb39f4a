"""The paper's hybrid: mean, deviation, minimum and maximum of each metric over the last three days."""

from collections.abc import Callable, Collection, Iterable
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
    return by_date(index, queries, spec.metrics, _STATISTICS, _summed_up)


def _summed_up(index: Index, as_of: datetime) -> pl.LazyFrame:
    return recent_hours(index, as_of).group_by("host", "metric").agg(**_STATISTICS)


def recent_hours(index: Index, as_of: datetime) -> pl.LazyFrame:
    recent = pl.col("time").is_between(as_of - WINDOW, as_of, "right")
    return index.history.telemetry.filter(recent, pl.col("coverage") > 0, _HOURLY_MEAN.is_not_null())


def by_date(
    index: Index,
    queries: pl.DataFrame,
    metrics: Iterable[str],
    statistics: Collection[str],
    window: Callable[[Index, datetime], pl.LazyFrame],
) -> pl.DataFrame:
    """`window` gives the statistics of each `host` and `metric`. A host with no readings gets nulls, not zeros."""

    def wide(as_of: datetime) -> pl.DataFrame:
        rows = window(index, as_of).collect().unpivot(index=["host", "metric"])
        return rows.select("host", "value", name=pl.format("{}.{}", "metric", "variable")).pivot("name", index="host")

    named = queries.with_columns(now=SURVEYED).select(index.names()).with_row_index()
    columns = {f"{metric}.{statistic}": pl.Float64() for metric in metrics for statistic in statistics}
    # A date at a time, so that only three days of a large fleet's telemetry are ever in memory.
    days = [day.join(wide(day["as_of"][0]), on="host", how="left") for _, day in named.group_by("as_of")]
    every = pl.concat([pl.DataFrame(schema={"index": named.schema["index"], **columns}), *days], how="diagonal")
    return every.sort("index").select(list(columns))
