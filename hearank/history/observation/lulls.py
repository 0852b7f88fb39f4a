"""Lulls: the stretches in which a host's log lines stayed away for far longer than is usual for it."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from hearank.core import LATEST, Span
from hearank.domain.observation import LULLS
from hearank.domain.pace import Run, hour_starts
from hearank.domain.records import TIME
from hearank.history.names.matching import match_listed
from hearank.settings import Settings
from hearank.store import Store, log_runs, monitoring

_SINCE, _UNTIL, _NOTICED = pl.col("since"), pl.col("until"), pl.col("noticed")
_FIRST, _LAST = pl.col("first"), pl.col("last")


def derive_lulls(store: Store, settings: Settings, intervals: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    """`LULLS` of the hosts of these service intervals, as ingests have shown them. Some may lie after `as_of`."""
    if (runs := log_runs.read_runs(store)).is_empty():
        return LULLS.to_frame()
    hosts = match_listed(runs["host"].unique().to_list(), intervals, settings.fleet.aliases)
    runs = runs.filter(pl.col("host").is_in(list(hosts))).with_columns(name="host", host=pl.col("host").replace(hosts))
    if (heeded := heeded_logs(settings)) is not None:
        runs = runs.filter(pl.col("source").is_in(heeded))
    if (lulls := _overdue(runs)).is_empty() or (trusted := _trusted_from(runs, intervals)) is None:
        return LULLS.to_frame()
    counted = monitoring.read_counted(store)
    lulls = pl.concat(_noticed(own, counted.get(own.item(0, "source"), [])) for own in lulls.partition_by("source"))
    # A log server that hears only itself has lost the fleet, and no one host.
    fleet_heard = hour_starts(pl.lit(runs.select(_LAST.filter(hour_starts(_FIRST) < as_of).max()).item()) + 1)
    noticed = pl.min_horizontal(pl.when(fleet_heard > _NOTICED).then(_NOTICED), _UNTIL).clip(lower_bound=trusted)
    lulls = lulls.with_columns(noticed=noticed).drop_nulls("noticed").sort("host", "noticed", "source", "name")
    return lulls.unique(["host", "since"], keep="first", maintain_order=True).select(list(LULLS))


def with_returns(lulls: pl.DataFrame, store: Store) -> pl.DataFrame:
    """End those whose host a poll has heard since."""
    if not lulls["until"].has_nulls():
        return lulls
    ongoing = lulls.filter(_UNTIL.is_null())
    if (heard := log_runs.read_polled_hours(store, ongoing["name"].to_list())).is_empty():
        return lulls
    returns = (
        ongoing.join(heard, left_on="name", right_on="host")
        .filter(hour_starts(_LAST) >= _SINCE)
        .group_by("host", "since")
        .agg(until=pl.max_horizontal(hour_starts(_FIRST), _SINCE).min())
    )
    return lulls.update(returns, on=["host", "since"])


def heeded_logs(settings: Settings) -> list[str] | None:
    """A log that has left the settings will never tell of a return. None for a reader that has no settings to go by."""
    return sorted(name for name, log in settings.log_sources.items() if log.observes) if settings.has_sources else None


def _overdue(runs: pl.DataFrame) -> pl.DataFrame:
    """The runs that no other of their host followed in time, in any log and under any of its names."""
    ends = runs.group_by("host", "last").agg(_FIRST.min()).sort("host", "last")
    ends = ends.select("host", "last", resumed=_FIRST.cum_min(reverse=True).shift(-1).over("host"))
    paced = runs.drop_nulls("paced").join(ends, on=["host", "last"])
    due = pl.Series([Run(*run).due for run in paced.select(Run._fields).iter_rows()], dtype=pl.Int64)
    return (
        paced.with_columns(due=due)
        .filter((pl.col("resumed") >= pl.col("due")).fill_null(True))
        .select(
            "source",
            "name",
            "host",
            since=hour_starts(_LAST + 1),
            until=hour_starts(pl.col("resumed")),
            expected=hour_starts(_LAST + pl.col("pause").ceil().cast(pl.Int64)),
            due=hour_starts(pl.col("due")),
        )
    )


def _noticed(lulls: pl.DataFrame, counted: Sequence[Span]) -> pl.DataFrame:
    """Add when each was plain to see: others were heard when its line was expected, and again when it was overdue.

    So after a time in which none was heard, each host has as long as ever to be heard again.
    """
    starts, ends = (pl.lit(pl.Series([*(span[end] for span in counted), LATEST], dtype=TIME)) for end in (0, 1))

    def next_heard(time: pl.Expr) -> pl.Expr:
        return pl.max_horizontal(time, starts.gather(ends.search_sorted(time, "right").clip(upper_bound=len(counted))))

    return lulls.with_columns(noticed=next_heard(next_heard(pl.col("expected")) + (pl.col("due") - pl.col("expected"))))


def _trusted_from(runs: pl.DataFrame, intervals: pl.DataFrame) -> datetime | None:
    """When half of the fleet had first shown a pace. In a log of errors alone, only a few sick hosts ever do."""
    paced = runs.group_by("host").agg(time=hour_starts(pl.min("paced") + 1)).drop_nulls()["time"].sort()
    began, ended = (intervals[end].drop_nulls().sort() for end in ("in_service_from", "in_service_until"))
    joined = intervals.height - began.len() + began.search_sorted(paced, "right")
    serving = joined - ended.search_sorted(paced, "right")
    return next(iter(paced.filter(2 * pl.int_range(1, paced.len() + 1, eager=True) >= serving)), None)
