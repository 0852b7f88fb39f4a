"""The paper's hybrid: mean, deviation, minimum and maximum of each metric over the last three days."""

from datetime import timedelta

import polars as pl

from hearank.features.fleet import Fleet
from hearank.features.spec import FeatureSpec

WINDOW = timedelta(days=3)
_STATISTICS = ("mean", "std", "min", "max")


def telemetry(fleet: Fleet, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    """A host with no readings gets nulls, not zeros."""
    named = queries.select(fleet.names()).with_row_index()
    columns = {f"{metric}.{statistic}": pl.Float64() for metric in spec.metrics for statistic in _STATISTICS}
    # A date at a time, so that only three days of a large fleet's telemetry are ever in memory.
    days = [day.join(_window(fleet, day), on="host", how="left") for _, day in named.group_by("as_of")]
    every = pl.concat([pl.DataFrame(schema={"index": named.schema["index"], **columns}), *days], how="diagonal")
    return every.sort("index").select(list(columns))


def _window(fleet: Fleet, day: pl.DataFrame) -> pl.DataFrame:
    as_of, mean, weight = day["as_of"][0], pl.col("mean"), pl.col("coverage")
    overall = (mean * weight).sum() / weight.sum()
    square = ((pl.col("std").fill_null(0) ** 2 + mean**2) * weight).sum() / weight.sum()
    statistics = (
        fleet.history.telemetry.filter(pl.col("time").is_between(as_of - WINDOW, as_of, "right"), weight > 0)
        .filter(mean.is_not_null())
        .group_by("host", "metric")
        .agg(pl.min("min"), pl.max("max"), mean=overall, std=(square - overall**2).clip(lower_bound=0).sqrt())
        .collect()
        .unpivot(index=["host", "metric"])
    )
    return statistics.select("host", "value", name=pl.format("{}.{}", "metric", "variable")).pivot("name", index="host")
