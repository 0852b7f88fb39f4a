"""Recurrence and recency: how often a host has failed, and how lately."""

import polars as pl

from hearank.features.fleet import KEY, LAST, NOW, SPELL, Fleet
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import DAY

WINDOW_DAYS = (7, 30, 90)
LONG_AGO_DAYS = 1000  # stands for "never", and anything older is no different


def recurrence(fleet: Fleet, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    failures, opens = fleet.failures, pl.col("opens")
    count = failures.total(opens, LAST)
    starts = pl.when(opens == 1).then("time")
    latest = starts.forward_fill().over("key")
    last_gap = (starts - latest.shift()).forward_fill().over("key")
    mean_gap = (latest - starts.min().over("key")) / (opens.cum_sum().over("key") - 1)
    on_this_hardware = failures.value(pl.col("spell"), LAST) == SPELL
    return queries.select(
        count=count,
        **{
            f"count_{days}d": count - failures.total(opens, failures.row_before(KEY, NOW - days * DAY))
            for days in WINDOW_DAYS
        },
        days_since_failure=_days(NOW - failures.value(latest, LAST)),
        last_gap_days=failures.value(_days(last_gap), LAST),
        mean_gap_days=failures.value(_days(mean_gap.fill_nan(None)), LAST),
        # Failures that no change of hardware has resolved.
        unresolved=pl.when(on_this_hardware).then(failures.value(opens.cum_sum().over("spell"), LAST)).otherwise(0),
    )


def _days(elapsed: pl.Expr) -> pl.Expr:
    return (elapsed / DAY).fill_null(LONG_AGO_DAYS).clip(upper_bound=LONG_AGO_DAYS)
