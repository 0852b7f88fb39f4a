"""What happened after each query: the only part of this package that looks ahead."""

from collections.abc import Sequence

import polars as pl

from hearank.core.times import DAY_SECONDS
from hearank.features.index import KEY, NOW, Index
from hearank.features.timeline import Timeline, following


def add_labels(index: Index, queries: pl.DataFrame, horizon_days: int, target: Sequence[str] = ()) -> pl.DataFrame:
    """Add `failed`, for a failure that starts in [as-of, as-of + horizon), and `days` until it or the horizon."""
    failures = index.failures.events.filter(pl.col("one") == 1)
    if target:
        failures = failures.filter(pl.col("category").is_in(list(target)))
    timeline = Timeline.of(failures.select("key", "time"), index.hosts.height)
    next_start = timeline.value(following(pl.col("time")), timeline.row_before(KEY, NOW))
    days = ((next_start - NOW) / DAY_SECONDS).fill_null(horizon_days).clip(upper_bound=horizon_days)
    return queries.with_columns(days=days).with_columns(failed=pl.col("days") < horizon_days)
