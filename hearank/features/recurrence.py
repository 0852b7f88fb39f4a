"""Recurrence and recency: how often a host has failed, and how lately."""

import polars as pl

from hearank.core import DAY_SECONDS
from hearank.features.index import INTERVAL, NEWEST, NOW, VERSION, Index
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import running_latest, running_total

WINDOW_DAYS = (7, 30, 90)
LONG_AGO_DAYS = 1000  # stands for "never", and anything older is no different


def recurrence(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    failures, opens = index.record.timeline, pl.col("opens")
    count = pl.col("count")
    starts = pl.when(opens == 1).then("time")
    latest = running_latest(starts)
    previous = pl.when(opens == 1).then(latest.shift())
    last_gap = latest - running_latest(previous)
    mean_gap = running_total(starts - previous) / (running_total(opens) - 1)
    # A key's beginning has no interval, so it starts a count afresh as new hardware does.
    earlier = (
        pl.when(pl.col("interval").ne_missing(pl.col("interval").shift())).then(opens.cum_sum() - opens).forward_fill()
    )
    on_this_hardware = failures.value(pl.col("interval"), NEWEST) == INTERVAL
    return queries.with_columns(count=failures.total(opens, NEWEST)).select(
        count,
        **{
            f"count_{days}d": count - failures.total(opens, failures.row_before(VERSION, NOW - days * DAY_SECONDS))
            for days in WINDOW_DAYS
        },
        days_since_failure=_days(NOW - failures.value(latest, NEWEST)),
        last_gap_days=failures.value(_days(last_gap), NEWEST),
        mean_gap_days=failures.value(_days(pl.when(last_gap.is_not_null()).then(mean_gap)), NEWEST),
        # Failures that no change of hardware has resolved.
        unresolved=pl.when(on_this_hardware).then(failures.value(opens.cum_sum() - earlier, NEWEST)).otherwise(0),
    )


def _days(elapsed: pl.Expr) -> pl.Expr:
    return (elapsed / DAY_SECONDS).fill_null(LONG_AGO_DAYS).clip(upper_bound=LONG_AGO_DAYS).cast(pl.Float32)
