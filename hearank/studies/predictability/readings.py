"""A sample of hosts' telemetry, as arrays of hosts by hours."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hearank.core import DAY, HOUR, NotEnoughDataError, floor_hour, format_duration
from hearank.core.arrays import Flags
from hearank.history.incidents.merging import OVER_AT
from hearank.studies.question import Question

_USUAL_SPAN = 90 * DAY
_LEAST_SPAN = 21 * DAY
_LEAST_HOSTS_FAILED = 15
_MAX_HOST_HOURS = 800_000

Values = NDArray[np.float32]


@dataclass(frozen=True)
class Readings:
    start: datetime
    end: datetime
    metrics: list[str]
    values: Values  # each hour's mean, by host, hour and metric; NaN where there is none
    spreads: Values  # each hour's deviation, likewise
    fails: Flags  # by host and hour: an incident begins in it
    down: Flags  # some failure touches it

    def fails_within(self, hours: int) -> Flags:
        """Whether an incident begins in the `hours` that follow each hour."""
        so_far = self.fails.cumsum(axis=1)
        later = np.minimum(np.arange(so_far.shape[1]) + hours, so_far.shape[1] - 1)
        soon: Flags = so_far[:, later] > so_far
        return soon


def sample_readings(question: Question) -> Readings:
    """Hosts that failed, and as many that did not."""
    first, last = question.telemetry_span()
    end = floor_hour(min(question.end or last, last))
    start = floor_hour(max(question.start or end - _USUAL_SPAN, first))
    if end - start < _LEAST_SPAN:
        raise NotEnoughDataError(
            f"This study needs {format_duration(_LEAST_SPAN)} of telemetry between --from and --to. "
            f"The store's runs from {first.date()} to {last.date()}. Ingest more, or widen the dates."
        )
    hours = (end - start) // HOUR
    telemetry = question.history.telemetry.filter(pl.col("time").is_between(start, end, "right"))
    incidents = question.incidents().filter(pl.col("start").is_between(start, end, "left"))
    hosts = _choose_hosts(telemetry, incidents, _MAX_HOST_HOURS // hours, question.settings.seed)

    def hour_of(time: pl.Expr) -> pl.Expr:
        return (time - start).dt.total_seconds() // int(HOUR.total_seconds())

    rows = (
        telemetry.filter(pl.col("host").is_in(hosts["host"].implode()))
        .join(hosts.lazy(), on="host")
        .select("key", hour_of(pl.col("time") - HOUR), pl.col("metric").cast(pl.Categorical), "mean", "std")
        .collect(engine="streaming")
    )
    metrics = sorted(rows["metric"].unique())
    numbers = rows["metric"].cast(pl.Enum(metrics)).to_physical()
    values, spreads = np.full((2, hosts.height, hours, len(metrics)), np.nan, np.float32)
    cells = rows["key"].to_numpy(), rows["time"].to_numpy(), numbers.to_numpy()
    values[cells], spreads[cells] = rows["mean"].to_numpy(), rows["std"].to_numpy()

    fails, down = np.zeros((2, hosts.height, hours), np.bool_)
    for key, hour in incidents.join(hosts, on="host").select("key", hour_of(pl.col("start"))).iter_rows():
        fails[key, hour] = True
    outages = question.history.failures.join(hosts, on="host").filter(OVER_AT.ge(start))
    for key, since, until in outages.select("key", hour_of(pl.col("start")), hour_of(OVER_AT).alias("to")).iter_rows():
        down[key, max(since, 0) : until + 1] = True
    return Readings(start, end, metrics, values, spreads, fails, down)


def _choose_hosts(telemetry: pl.LazyFrame, incidents: pl.DataFrame, most: int, seed: int) -> pl.DataFrame:
    reporting = telemetry.select("host").unique().collect(engine="streaming").sort("host")
    shuffled = reporting.sample(fraction=1, shuffle=True, seed=seed)
    has_failed = pl.col("host").is_in(incidents["host"].implode())
    failed = shuffled.filter(has_failed).head(max(most // 2, _LEAST_HOSTS_FAILED))
    if failed.height < _LEAST_HOSTS_FAILED:
        raise NotEnoughDataError(
            f"This study needs {_LEAST_HOSTS_FAILED} hosts that failed while telemetry was kept, and these dates have "
            f"{failed.height}. Give an earlier --from, or ingest more."
        )
    return pl.concat([failed, shuffled.filter(~has_failed).head(failed.height)]).with_row_index("key")
