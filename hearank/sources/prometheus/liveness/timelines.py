"""Telling silences from hosts' raw samples. Nothing here talks to a server."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

import polars as pl

from hearank.domain.records import TIME

SLOWEST = timedelta(minutes=20)  # of scrape intervals
PACE_OVER = 3  # intervals between scrapes, of which the median is taken
_MISSED = 3  # scrapes. With fewer, a restart of the server could pass unseen between whole slots
_LATENESS = timedelta(seconds=10)
_MOST_NAMES = 20  # of one host in one read
_LOAD_OVER = timedelta(seconds=100)  # over more, a host that was rebooted as soon as its job ended would seem busy

_TIME, _LAST = pl.col("time"), pl.col("last")


class _Run(NamedTuple):
    """A stretch in which a server heard some host of a cluster."""

    start: datetime | None  # None if it may have begun at any time before
    end: datetime


def patience(pace: timedelta) -> timedelta:
    return _MISSED * pace + _LATENESS


def in_slots(pace: timedelta, slot: timedelta) -> timedelta:
    """Rounded up, but not for jitter."""
    return max(1, math.ceil(pace / slot - 0.05)) * slot


def gaps(samples: pl.DataFrame) -> pl.DataFrame:
    """For each host and time with a sample (`last`), in order: the `next`, and its scrape interval then (`pace`)."""
    # Replicas scrape out of step, so the interval is that within a series.
    gap = _TIME.diff().over("series")
    moments = (
        samples.unique(["series", "time"])
        .sort("time")
        .with_columns(pace=pl.when(gap <= SLOWEST).then(gap.dt.total_milliseconds()))
        .group_by("host", "time")
        .agg(pl.min("pace"), pl.max("cluster"))
        .sort("time")
    )
    lately = pl.concat_list(pl.col("pace").shift(back).over("host") for back in range(PACE_OVER))
    lately = lately.list.drop_nulls().list.sort()
    middle = lately.list.get((lately.list.len().cast(pl.Int64) - 1) // 2, null_on_oob=True)
    pace = pl.duration(seconds=(middle / 1000).round().cast(pl.Int64)).fill_null(SLOWEST)
    return moments.select("host", "cluster", last=_TIME, next=_TIME.shift(-1).over("host"), pace=pace)


def with_due(stops: pl.DataFrame, live: pl.DataFrame, slot: timedelta, first: datetime) -> pl.DataFrame:
    """When a host that sends nothing after `last` is `due` to be called silent. Only `live` slots count against it.

    It stopped `together` with its peers if the wait began only when they came back.
    """

    @cache
    def runs(cluster: str, apart: timedelta) -> list[_Run]:
        return _runs(live.filter(cluster=cluster)["time"].to_list(), apart, first)

    def due(cluster: str, last: datetime, pace: timedelta) -> tuple[datetime | None, bool]:
        heard = runs(cluster, in_slots(pace, slot))
        for run in heard[bisect_right(heard, last, key=lambda run: run.end) :]:
            began = run.start if run.start and run.start - slot > last else last
            if (time := began + patience(max(pace, slot))) < run.end:
                return time, began > last
        return None, False

    found = [due(*row) for row in stops.select("cluster", "last", "pace").iter_rows()]
    return stops.hstack(pl.DataFrame(found, {"due": TIME, "together": pl.Boolean}, orient="row"))


def _runs(live: Sequence[datetime], apart: timedelta, first: datetime) -> list[_Run]:
    """Of slots that are at most this far apart. Nothing is known of those before the `first`."""
    runs: list[_Run] = []
    for time in live:
        if runs and time <= runs[-1].end:
            runs[-1] = _Run(runs[-1].start, time + apart)
        else:
            runs.append(_Run(time if time > first + apart else None, time + apart))
    return runs


def with_load(silences: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """`value` is the mean load of the busiest GPU in the minutes up to the `last` sample."""
    lately = (
        silences.select("host", "last")
        .join(samples.drop_nulls("load").unique(["series", "time"]), on="host")
        .filter(_TIME.is_between(_LAST - _LOAD_OVER, _LAST, "right"))
    )
    loads = lately.group_by("host", "last", "gpu", "metric").agg(pl.mean("load"))
    return silences.join(loads.group_by("host", "last").agg(value=pl.max("load").round(3)), ["host", "last"], "left")


def without_renamed(silences: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """A host whose cards go on at once under a name that is new has only been relabelled."""
    cards = samples.filter(pl.col("gpu") != pl.col("index")).group_by("host", "gpu").agg(first=_TIME.min())
    # A UUID that many hosts have is made up.
    heirs = cards.filter(pl.len().over("gpu") <= _MOST_NAMES).join(cards, on="gpu")
    first, pace = pl.col("first_right"), pl.col("pace")
    renamed = silences.join(heirs, on="host").filter(
        first.is_between(_LAST - pace, _TIME, "right"), first > pl.col("first") + pace
    )
    return silences.join(renamed, on=["host", "last"], how="anti")
