"""What happened after each query: the only part of this package that looks ahead."""

from collections.abc import Sequence

import polars as pl

from hearank.core import DAY_SECONDS
from hearank.features.index import KEY, NOW, Index
from hearank.features.timeline import Timeline, following, running_total, seconds


def add_labels(index: Index, queries: pl.DataFrame, horizon_days: float, target: Sequence[str] = ()) -> pl.DataFrame:
    """Add `failed`, for a failure that starts in [as-of, as-of + horizon), and `days` until it or the horizon.

    Also add `observed`, the share of the horizon in which a failure would have been seen. A row without a failure is
    only that share of a healthy host. One with a failure is whole, however long its host was silent afterwards.
    """
    timeline = _failures(index, ~pl.col("follows_up"), target)
    next_start = timeline.value(following(pl.col("time")), timeline.row_before(KEY, NOW))
    days = ((next_start - NOW) / DAY_SECONDS).fill_null(horizon_days).clip(upper_bound=horizon_days)
    failed = pl.col("days") < horizon_days
    observed = pl.when(failed).then(1.0).otherwise(_observed_share(index, round(horizon_days * DAY_SECONDS)))
    return queries.with_columns(days=days).with_columns(failed=failed, observed=observed)


def share_to_learn_from(index: Index, horizon_days: int, target: Sequence[str]) -> pl.Expr:
    """For labelled rows: `observed`, except that a row with several incidents counts only for its observed share.

    A gap hides a lone failure, but seldom all of a burst. Were such rows whole, gaps would seem to raise the risk.
    """
    incidents, horizon = _failures(index, pl.col("opens") == 1, target), horizon_days * DAY_SECONDS
    several = incidents.row_before(KEY, NOW + horizon) - incidents.row_before(KEY, NOW) > 1
    return pl.when(several).then(_observed_share(index, horizon)).otherwise("observed")


def _failures(index: Index, wanted: pl.Expr, target: Sequence[str]) -> Timeline:
    failures = index.failures.events.filter(wanted, index.is_watched)
    if target:
        failures = failures.filter(pl.col("category").is_in(list(target)))
    return Timeline.of(failures.select("key", "time"), index.hosts.height)


def _observed_share(index: Index, horizon: int) -> pl.Expr:
    since, until = seconds(pl.col("since")), seconds(pl.col("until"))
    spans = index.gaps.known_at(index.history.as_of).select(KEY, time=since, length=until - since)
    if spans.is_empty():
        return pl.lit(1.0)
    gaps, length = Timeline.of(spans, index.hosts.height), pl.col("length").fill_null(0)

    def unobserved_before(time: pl.Expr) -> pl.Expr:
        row = gaps.row_before(KEY, time)
        still_to_come = (gaps.value(pl.col("time") + length, row) - time).clip(lower_bound=0)
        return gaps.value(running_total(length), row) - still_to_come

    return 1 - (unobserved_before(NOW + horizon) - unobserved_before(NOW)) / horizon
