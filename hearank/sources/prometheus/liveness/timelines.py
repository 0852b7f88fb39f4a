"""Telling silences from hosts' raw samples. Nothing here talks to a server."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

SLOWEST = timedelta(minutes=20)  # of scrape intervals
_MISSED = 3  # scrapes. Any shorter outage of the server could go unseen between whole slots
_LATENESS = timedelta(seconds=10)
_UNKNOWN_PACE = timedelta(minutes=10)
_LOAD_OVER = timedelta(minutes=3)

_TIME = pl.col("time")


def patience(pace: timedelta) -> timedelta:
    return _MISSED * pace + _LATENESS


def gaps(samples: pl.DataFrame) -> pl.DataFrame:
    """For each host and time with a sample (`last`): the `next`, its scrape interval then, and how `busy` it was."""
    # Replicas scrape out of step, so the interval is that within a series.
    gap = _TIME.diff().over("series")
    moments = (
        samples.unique(["series", "time"])
        .sort("time")
        .with_columns(pace=pl.when(gap <= SLOWEST).then(gap.dt.total_milliseconds()))
        .group_by("host", "time")
        .agg(pl.min("pace"))
        .sort("time")
    )
    lately = pl.concat_list(pl.col("pace").shift(back).over("host") for back in range(3)).list.drop_nulls().list.sort()
    middle = lately.list.get((lately.list.len().cast(pl.Int64) - 1) // 2, null_on_oob=True)
    pace = pl.duration(seconds=(middle / 1000).round().cast(pl.Int64)).fill_null(_UNKNOWN_PACE)
    return moments.select("host", last=_TIME, next=_TIME.shift(-1).over("host"), pace=pace)


def with_load(silences: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """`value` is the mean load of the busiest GPU in the minutes up to the `last` sample."""
    last = pl.col("last")
    lately = (
        silences.select("host", "last")
        .join(samples.drop_nulls("load"), on="host")
        .filter(_TIME.is_between(last - _LOAD_OVER, last, "right"))
    )
    loads = lately.group_by("host", "last", "gpu", "metric").agg(pl.mean("load"))
    return silences.join(loads.group_by("host", "last").agg(value=pl.max("load").round(3)), ["host", "last"], "left")


def without_renamed(silences: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """A host whose cards go on at once under a name that is new has only been relabelled."""
    cards = samples.filter(pl.col("gpu") != pl.col("index")).group_by("host", "gpu").agg(first=pl.min("time"))
    heirs = cards.join(cards, on="gpu").filter(pl.col("host") != pl.col("host_right"))
    is_heir = pl.col("first_right").is_between(pl.col("last") - pl.col("pace"), "time", "right")
    is_new = pl.col("first_right") > pl.col("first") + pl.col("pace")  # else they share a made-up UUID
    return silences.join(silences.join(heirs, on="host").filter(is_heir, is_new), on=["host", "last"], how="anti")


class Overdue(NamedTuple):
    time: datetime
    together: bool  # it stopped with all of its peers, and they came back


class Listening:
    """When a server heard some host of one cluster. Any other time does not count against a host."""

    def __init__(self, live: Sequence[datetime], slot: timedelta, first: datetime) -> None:
        """`live` are the ends of slots, in order. Nothing is known of those before the `first`."""
        self._live, self._slot, self._first = live, slot, first
        self._runs: dict[timedelta, list[tuple[datetime, datetime | None]]] = {}

    def overdue(self, last: datetime, pace: timedelta) -> Overdue | None:
        """When a host that has sent nothing since `last` has missed enough scrapes that its peers did not miss."""
        pace = max(pace, self._slot)
        runs = self._runs_within(math.ceil(pace / self._slot - 0.05) * self._slot)
        for end, start in runs[bisect_right(runs, last, key=lambda run: run[0]) :]:
            # Its own last slot may be the first of the run.
            waits_from = start if start and start - self._slot > last else last
            if (due := waits_from + patience(pace)) < end:
                return Overdue(due, waits_from > last)
        return None

    def _runs_within(self, limit: timedelta) -> list[tuple[datetime, datetime | None]]:
        """The end and start of each run of slots that are at most this far apart. The first may have no start."""
        if limit not in self._runs:
            runs: list[tuple[datetime, datetime | None]] = []
            for time in self._live:
                start = None if time <= self._first + limit else time
                if runs and time <= runs[-1][0]:
                    start = runs.pop()[1]
                runs.append((time + limit, start))
            self._runs[limit] = runs
        return self._runs[limit]
