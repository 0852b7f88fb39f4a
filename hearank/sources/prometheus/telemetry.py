"""Hourly statistics of each host's telemetry. The server aggregates; raw samples are read only to drop garbage."""

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.monitoring import STORED_TELEMETRY
from hearank.sources.prometheus.catalogue import TELEMETRY_METRICS, TelemetryMetric
from hearank.sources.prometheus.exporters import DCGM
from hearank.sources.prometheus.scope import Scope, ranged

# `square` is the mean of the squares, `kept` the share of readings that were plausible.
_MOMENTS = pl.Schema(
    {name: STORED_TELEMETRY[name] for name in ("host", "time", "mean", "min", "max", "rejected")}
    | {"square": pl.Float64(), "kept": pl.Float64()}
)
_VALUE = pl.col("value")


def read_telemetry(scope: Scope, span: Span, coverage: pl.DataFrame) -> pl.DataFrame:
    """Statistics for the whole hours of a span. Every GPU of a host weighs the same, however many series it has."""
    found = [STORED_TELEMETRY.to_frame()]
    metrics = [metric for metric in TELEMETRY_METRICS if scope.having(metric.scales)]
    uneven = bool(metrics) and _has_uneven_series(scope, span, [scope.having(one.scales)[0] for one in metrics[:2]])
    for metric in metrics:
        names = scope.having(metric.scales)
        moments = _preferred(scope, {name: _read(scope, span, metric, name, uneven) for name in names})
        # A host has two rows in the hour in which an upgrade renames a label or the metric.
        hours = moments.group_by("host", "time").agg(
            pl.mean("mean", "square", "kept"), pl.min("min"), pl.max("max"), pl.sum("rejected")
        )
        variance = pl.when(pl.col("max") > pl.col("min")).then(pl.col("square") - pl.col("mean") ** 2)
        hours = hours.join(coverage, on=["host", "time"]).with_columns(
            metric=pl.lit(metric.name),
            std=pl.coalesce(variance, pl.col("mean") * 0).clip(lower_bound=0).sqrt(),
            coverage=pl.col("coverage") * pl.col("kept"),
        )
        found.append(hours.select(list(STORED_TELEMETRY)))
    return pl.concat(found)


def _preferred(scope: Scope, moments: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Other exporters have several sensors for one signal, and may give 0 for those that a card lacks."""
    ranks = {name: 0 if scope.exporter_of[name] is DCGM else rank for rank, name in enumerate(moments, 1)}
    if len(set(ranks.values())) == 1:
        return pl.concat(moments.values())
    rank = pl.when(pl.col("max") > 0).then("rank").otherwise(pl.col("rank") + len(ranks) + 1)
    ranked = pl.concat(rows.with_columns(rank=ranks[name]) for name, rows in moments.items())
    return ranked.filter(rank == rank.min().over("host", "time"))


def _has_uneven_series(scope: Scope, span: Span, names: list[str]) -> bool:
    """Whether a GPU's series differ in their samples of any hour, as when its pod changes. Metrics are alike."""
    spreads = (f"stddev by {scope.by_gpu()} ({ranged('count', name, HOUR)})" for name in names)
    return not scope.hourly(" or ".join(f"count({spread} > 0)" for spread in spreads), span).is_empty()


def _read(scope: Scope, span: Span, metric: TelemetryMetric, name: str, uneven: bool) -> pl.DataFrame:
    hours = _aggregate(scope, span, name, uneven)
    scale = metric.scales[scope.metrics[name]]
    busy = hours.filter(pl.col("max").is_between(0, 100, closed="right")).get_column("max")
    if scope.row(name).may_be_percent and 2 * (busy > 1).sum() > busy.len():
        scale = 1
    highest = metric.highest / scale
    # One NaN makes the mean NaN, though it leaves the minimum and maximum alone.
    sound = ((pl.col("min") >= 0) & (pl.col("max") <= highest) & pl.col("mean").is_finite()).fill_null(False)
    hours = hours.with_columns(sound=sound.all().over("host", "time"), rejected=0, kept=1.0)
    parts = [hours.filter("sound"), *_without_garbage(scope, span, name, hours.filter(~pl.col("sound")), highest)]
    moments = pl.concat(part.select(list(_MOMENTS)).cast(_MOMENTS) for part in parts)
    return moments.with_columns(pl.col("mean", "min", "max") * scale, pl.col("square") * scale**2)


def _aggregate(scope: Scope, span: Span, name: str, uneven: bool) -> pl.DataFrame:
    """Each range function in the query makes the server decode every sample again, and that is nearly all its work."""
    host, gpu = scope.by_host(), scope.by_gpu()
    mean, count = ranged("avg", name, HOUR), ranged("count", name, HOUR)
    square = f"({ranged('stdvar', name, HOUR)} + {mean} ^ 2)"
    if uneven:
        # Pods that follow one another weigh as much as their samples.
        totals = _tagged(
            mean=f"sum by {gpu} ({ranged('sum', name, HOUR)})", square=f"sum by {gpu} ({square} * {count})"
        )
        of_gpus = f"({totals}) / ignoring (statistic) group_left() sum by {gpu} ({count})"
    else:
        of_gpus = _tagged(mean=f"avg by {gpu} ({mean})", square=f"avg by {gpu} ({square})")
    extremes = {extreme: f"{extreme} by {host} ({ranged(extreme, name, HOUR)})" for extreme in ("min", "max")}
    query = f"avg by {scope.by_host('statistic')} ({of_gpus}) or {_tagged(**extremes)}"
    points = scope.hourly(query, span, ["statistic"], halvings=scope.halvings).drop_nulls("host")
    points = points.with_columns(statistic=pl.col("label.statistic").str.to_lowercase())
    hours = points.group_by("host", "cluster", "time", *(f"label.{label}" for label in scope.naming.naming_labels))
    return hours.agg(_VALUE.filter(statistic=one).first().alias(one) for one in ("mean", "square", *extremes))


def _tagged(**queries: str) -> str:
    """One query for several, whose answers differ in the label `statistic`."""
    return " or ".join(f'label_replace({query}, "statistic", "{name}", "", "")' for name, query in queries.items())


def _without_garbage(scope: Scope, span: Span, name: str, spoiled: pl.DataFrame, highest: float) -> list[pl.DataFrame]:
    if spoiled.is_empty():
        return []
    # A field that a GPU does not support is garbage throughout, often on a whole fleet. Counting it is enough.
    hopeless = (pl.col("min").is_nan() | (pl.col("min") > highest)).fill_null(False).all().over("host", "time")
    blank, mixed = spoiled.filter(hopeless).select("host", "time").unique(), spoiled.filter(~hopeless)
    parts = []
    if not blank.is_empty():
        query = f"sum by {scope.by_host()} (max by {scope.by_gpu()} ({ranged('count', name, HOUR)}))"
        counts = scope.hourly(query, span).join(blank, on=["host", "time"])
        parts.append(counts.with_columns(rejected="value", kept=0, mean=None, square=None, min=None, max=None))
    for (end,), hosts in mixed.group_by("time"):
        for among in scope.matchers(hosts, 1, whole_hosts=True):
            samples = scope.samples([name], among, (end - HOUR, end)).join(hosts, on="host", how="semi")
            parts.append(_moments(samples, highest).with_columns(time=end))
    return parts


def _moments(samples: pl.DataFrame, highest: float) -> pl.DataFrame:
    good = _VALUE.is_between(0, highest).fill_null(False)
    values = _VALUE.filter(good)
    gpus = samples.group_by("host", "gpu").agg(
        mean=values.mean(),
        square=(values**2).mean(),
        min=values.min(),
        max=values.max(),
        kept=good.mean(),
        rejected=pl.col("time").filter(~good).n_unique(),
    )
    return gpus.group_by("host").agg(
        pl.mean("mean", "square", "kept"), pl.min("min"), pl.max("max"), pl.sum("rejected")
    )
