"""A top for the jobs that ran before there were lists, so that a new site's own jobs can be replayed at once."""

from datetime import datetime

import polars as pl

from hearank.core import DAY
from hearank.domain.risk_list import share_of
from hearank.history.fleet import History

_HALF_LIFE = 30 * DAY  # as the `decayed-count` ranker's


def with_stand_in(runs: pl.DataFrame, history: History, percent: float) -> pl.DataFrame:
    """An attempt that no list knew is `counted`: it goes by the failures before the Monday of its week."""
    counted = (pl.count("room").over("attempt") == 0) & history.has_inventory
    kept = "attempt", "host", "blame", "at_top", "ranked", "room"
    runs = runs.select(*kept, counted=counted, monday=pl.col("start").dt.truncate("1w"))
    if (mondays := runs.filter("counted")["monday"].unique()).is_empty():
        return runs
    failures = history.failures.filter("opens_incident").select("host", "start")
    tops, sizes = zip(*(_top(history, failures, monday, percent) for monday in mondays), strict=True)
    unlisted = (
        runs.filter("counted")
        .drop("at_top", "ranked", "room")
        .join(pl.concat(sizes), on="monday")
        .join(pl.concat(tops), on=["monday", "host"], how="left")
    )
    return pl.concat([runs.filter(~pl.col("counted")), unlisted], how="diagonal_relaxed")


def _top(history: History, failures: pl.DataFrame, at: datetime, percent: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    since, until = pl.col("in_service_from"), pl.col("in_service_until")
    serving = history.service_intervals.filter((since <= at).fill_null(True), (until > at).fill_null(True))
    own = failures.filter(pl.col("start") < at).join(serving.select("host", since), on="host")
    top = (
        own.filter((pl.col("start") >= since).fill_null(True))  # of the hardware that it has now
        .group_by("host")
        .agg(faded=(0.5 ** ((at - pl.col("start")) / _HALF_LIFE)).sum().round(9))
        .sort("faded", "host", descending=[True, False])
        .head(share_of(serving.height, percent))
    )
    sizes = pl.DataFrame({"monday": [at], "ranked": [serving.height], "room": [serving.height - top.height]})
    return top.select("host", monday=at, at_top=True), sizes
