"""A rollout, day by day: which hosts had the new value, which were their peers, and which of them failed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from hearank.core import DAY_SECONDS, EARLIEST
from hearank.core.arrays import Flags, Floats
from hearank.domain.records import METADATA_PREFIX, moment
from hearank.features.shrinkage import totals
from hearank.history.fleet import History
from hearank.history.incidents.merging import OVER_AT
from hearank.history.observation.gaps import record_start, unobserved_spans

_QUIET_DAYS = 14  # a host takes part only this long after its last incident, so repeat offenders have little say
_PAST_DAYS = 180
_MOST_PAST = 3  # incidents of one host
_SETTLING, _SEEN_WITHIN = 1, 2 / 24  # days after a change, and before it: a label is dated by the end of an hour
_ALIKE = [METADATA_PREFIX + name for name in ("gpu_model", "model", "cluster")]
_KEY, _SINCE, _UNTIL = pl.col("key"), pl.col("since"), pl.col("until")
_FOREVER = 1e6


def in_days(time: pl.Expr) -> pl.Expr:
    return time.dt.epoch("s") / DAY_SECONDS


@dataclass(frozen=True, eq=False)
class Fleet:
    """A history as periods, each of a host's `key`, from `since` to `until` in days."""

    hosts: pl.DataFrame  # `key`, `host`, and the numbers of its `stratum` and its `rack`, if it has one
    served: pl.DataFrame
    unseen: pl.DataFrame
    outages: pl.DataFrame
    failures: pl.DataFrame  # each with `opens_incident`
    values: pl.DataFrame  # each `field` and `value`, and whether it `is_change` on hardware that stayed

    @classmethod
    def of(cls, history: History) -> Self:
        intervals = history.service_intervals
        rack = next(
            (name for level in ("rack", *history.topology) if (name := METADATA_PREFIX + level) in intervals), None
        )
        hosts = intervals.unique("host", keep="last", maintain_order=True).select(
            "host",
            key=pl.int_range(pl.len()),
            stratum=pl.struct("gpus", *(name for name in _ALIKE if name in intervals)).rank("dense") - 1,
            rack=pl.col(rack).rank("dense") if rack else None,
        )

        def periods(rows: pl.DataFrame, since: pl.Expr, until: pl.Expr, *more: str) -> pl.DataFrame:
            keyed = rows.join(hosts.select("host", "key"), on="host", maintain_order="left")
            return keyed.select("key", *more, since=in_days(since), until=in_days(until).fill_null(_FOREVER))

        began = pl.max_horizontal("in_service_from", moment(record_start(history) or EARLIEST))
        ends = pl.when(_SINCE.shift(-1) > EARLIEST).then(_SINCE.shift(-1))
        return cls(
            hosts,
            periods(intervals, began, pl.col("in_service_until")),
            periods(unobserved_spans(history), _SINCE, _UNTIL),
            periods(history.outages, pl.col("start"), OVER_AT),
            periods(history.failures, pl.col("start"), OVER_AT, "opens_incident"),
            periods(marked_changes(history).with_columns(until=ends), _SINCE, _UNTIL, "field", "value", "is_change"),
        )

    def past(self, until: float) -> tuple[Floats, Floats]:
        """Each host's incidents in the months before a day, and the days of them in which it was watched."""
        since, size = until - _PAST_DAYS, self.hosts.height
        incidents = self.failures.filter("opens_incident", _SINCE.is_between(since, until, "left"))["key"]
        length = _UNTIL.clip(since, until) - _SINCE.clip(since, until)
        served, unseen = (
            totals(rows["key"].to_numpy(), rows.select(length.clip(0)).to_series().to_numpy(), size)
            for rows in (self.served, self.unseen)
        )
        counts = np.bincount(incidents.to_numpy(), minlength=size).clip(max=_MOST_PAST)
        return counts.astype(np.float64), (served - unseen).clip(0)


def marked_changes(history: History) -> pl.DataFrame:
    """New hardware fails more at first, whatever it runs, so what comes with it is no rollout."""
    rows = history.attributes.with_row_index()
    installed = history.service_intervals.select("host", "in_service_from").drop_nulls()
    came = rows.join(installed, on="host").filter(in_days(_SINCE).sub(in_days(pl.col("in_service_from"))).abs() < 1)
    is_change = (_SINCE > EARLIEST) & (pl.col("known") == _SINCE) & ~pl.col("index").is_in(came["index"].implode())
    return rows.with_columns(is_change=is_change).drop("index")


@dataclass(frozen=True)
class Side:
    """The hosts that took part on one side. Each array has a row a day, and a column for each stratum."""

    hosts: Floats
    past: Floats  # their incidents before the rollout began
    failures: Floats

    def pooled(self) -> "Side":
        return Side(*(part.sum(axis=1, keepdims=True) for part in (self.hosts, self.past, self.failures)))


@dataclass(frozen=True)
class Days:
    new: Side
    peers: Side
    holders: Floats  # how many hosts in service had the value, each day
    racks: Floats  # in how many racks hosts with it had failed by then. A host with no rack is one of its own

    @classmethod
    def of(cls, fleet: Fleet, field: str, value: str, first: int, today: int) -> Self:
        """For the whole UTC days from the `first` on. A host's side is that of the day's start."""
        shape = today - first, fleet.hosts.height

        def during(periods: pl.DataFrame) -> Flags:
            steps = np.zeros((shape[0] + 1, shape[1]), np.int16)
            for end, step in (("since", 1), ("until", -1)):
                day = (np.ceil(periods[end].to_numpy()) - first).clip(0, shape[0]).astype(np.int64)
                np.add.at(steps, (day, periods["key"].to_numpy()), step)
            return steps.cumsum(axis=0, dtype=np.int16)[:-1] > 0

        counts, days = fleet.past(first)
        pace = counts.sum() / max(days.sum(), 1)
        past = counts + pace * (days.max() - days)  # a host is taken to have been ordinary while no one watched it
        changes = fleet.values.filter("is_change")
        failures = _without_reboots(fleet.failures, changes, pace * fleet.hosts.height)
        aside = (
            fleet.unseen,
            fleet.outages,
            failures.with_columns(_UNTIL + _QUIET_DAYS),
            changes.with_columns(until=_SINCE + _SETTLING),
        )
        serves = during(fleet.served.filter(_SINCE < _UNTIL))
        takes_part = serves & ~during(pl.concat(rows.select("key", "since", "until") for rows in aside))
        held = fleet.values.filter(field=field, value=value)
        has_it = during(held) & serves
        is_new, is_peer = takes_part & during(held.filter("is_change")), takes_part & ~has_it

        failed = failures.filter("opens_incident").select("key", "since", day=_SINCE.floor().cast(pl.Int64) - first)
        failed = failed.filter(pl.col("day").is_between(0, shape[0], "left")).join(fleet.hosts, on="key")
        failed = failed.with_columns(rack=pl.col("rack").cast(pl.Int64).fill_null(-1 - _KEY)).sort("since", "key")
        at = failed["day"].to_numpy(), failed["key"].to_numpy()
        failed = failed.with_columns(new=is_new[at]).filter(is_new[at] | is_peer[at])
        # What strikes several hosts of a rack on one day may be one cause.
        failed = failed.unique(["day", "rack", "new"], keep="first", maintain_order=True)
        strata = fleet.hosts["stratum"].to_numpy()

        def side(is_in: Flags, failed: pl.DataFrame) -> Side:
            hosts, before = (np.array([totals(strata, day * each) for day in is_in]) for each in (1.0, past))
            counted = np.zeros_like(hosts)
            np.add.at(counted, (failed["day"].to_numpy(), failed["stratum"].to_numpy()), 1)
            return Side(hosts, before, counted)

        struck = failed.filter("new").unique("rack", keep="first")["day"].to_numpy()
        return cls(
            side(is_new, failed.filter("new")),
            side(is_peer, failed.filter(~pl.col("new"))),
            has_it.sum(axis=1, dtype=np.float64),
            np.bincount(struck, minlength=shape[0]).cumsum(dtype=np.float64),
        )


def _without_reboots(failures: pl.DataFrame, changes: pl.DataFrame, daily_failures: float) -> pl.DataFrame:
    """Leave out what the work itself may have caused.

    A failure just before a change is that only on a day of many changes, since a crash too boots a waiting kernel.
    """
    is_planned = _KEY.n_unique().over(_SINCE.floor()) > 3 * (daily_failures + 1)
    work = changes.select("key", began=_SINCE - is_planned * _SEEN_WITHIN, ended=_SINCE + _SETTLING)
    numbered = failures.with_row_index()
    caused = numbered.join(work, on="key").filter(_SINCE.is_between("began", "ended"))
    return numbered.join(caused, on="index", how="anti").drop("index")
