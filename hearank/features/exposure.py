"""Exposure: the days in which an interval's hardware was up and observed, and so could have been seen to fail."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hearank.core import DAY_SECONDS, LATEST
from hearank.core.arrays import Floats, Integers
from hearank.domain.records import TIME
from hearank.features.index import KEY, Index, by_survey
from hearank.features.shrinkage import totals
from hearank.features.timeline import NEVER, Timeline, following, running_latest
from hearank.history.observation.gaps import Gaps, record_start

_LEAST_UPTIME = 0.01  # of an interval: a host that has failed has been up, whatever its tickets say
_PACE_HALF_LIFE_DAYS = 120
# Rankers read counts through log(1 + count). One whole event adds log 2 to that, but spread thinly over many hosts
# it would add 1, so events that are only expected are discounted.
_THINLY_SPREAD = math.log(2)
_LEAST_HOST_DAYS = 250  # added to the exposure behind a pace, which is otherwise wild in a record's first days
_SILENCE = ["since", "until", "noticed", "watched"]
_LAST_SECOND, _DAY_MICROS = int(LATEST.timestamp()), DAY_SECONDS * 1_000_000


class _Periods(NamedTuple):
    """Stretches of time, in days, each within one interval."""

    interval: Integers
    since: Floats
    until: Floats

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "_Periods":
        since, until = (rows[name].to_numpy() / DAY_SECONDS for name in ("since", "until"))
        return cls(rows["interval"].cast(pl.Int64).to_numpy(), since, until)

    def faded_days(self, now: float, half_life: float, service_intervals: int) -> Floats:
        return totals(self.interval, _faded_days(self.since, self.until, now, half_life), service_intervals)


class _SharedPeriods(NamedTuple):
    """The same, for stretches that many intervals have in common, as they do a server's gaps. Each is reckoned once."""

    owners: csr_array  # a row an interval, and a column a stretch
    stretch: Integers  # of which each of the following is a part
    since: Floats
    until: Floats

    def faded_days(self, now: float, half_life: float) -> Floats:
        days = totals(self.stretch, _faded_days(self.since, self.until, now, half_life), self.owners.shape[1])
        return np.asarray(self.owners @ days)


def _faded_days(since: Floats, until: Floats, now: float, half_life: float) -> Floats:
    speed = math.log(2) / half_life
    length = (np.minimum(until, now) - since).clip(0)
    return np.asarray(np.exp(-speed * (now - until).clip(0)) * -np.expm1(-speed * length) / speed)


@dataclass(frozen=True)
class Exposure:
    """Each array that it gives has an entry for each interval of its `Service`. Older days count for less."""

    now: float  # in days
    served: _Periods
    down: _Periods
    unobserved: _SharedPeriods

    def observed_days(self, half_life: float) -> Floats:
        served, down = (
            periods.faded_days(self.now, half_life, len(self.served.interval)) for periods in (self.served, self.down)
        )
        up = np.maximum(served - down, _LEAST_UPTIME * served)
        observed = up - self.unobserved_days(half_life)
        return np.where(observed > 1e-9 * up, observed, 0)  # rounding must not leave a sliver of an interval never seen

    def unobserved_days(self, half_life: float) -> Floats:
        return self.unobserved.faded_days(self.now, half_life)

    def faded(self, days: Floats, half_life: float) -> Floats:
        """What events at these times still count for. One that has not happened yet counts for nothing."""
        return np.where(days < self.now, np.exp(-math.log(2) / half_life * (self.now - days).clip(0)), 0)


@dataclass(frozen=True)
class Service:
    """When each interval was in service, down and unobserved."""

    served: _Periods
    down: _Periods
    gaps: Gaps  # each distinct silence within an interval
    owners: csr_array  # which intervals have each

    @classmethod
    def of(cls, index: Index, spans: Timeline | None = None) -> Self:
        """Its intervals are the rows of `Index.service_intervals`, or else of some `Index.spans`."""
        start = record_start(index.history)
        service_intervals = (spans or index.spans()).events.select(
            "key",
            "one",
            whole="interval",
            interval=pl.int_range(pl.len()),
            since=pl.col("time").clip(lower_bound=int(start.timestamp()) if start else NEVER),
            until=pl.min_horizontal(pl.col("until").fill_null(0), following(pl.col("time"))),
        )
        is_cut = pl.col("whole") == pl.col("whole").shift()
        bounds = service_intervals.select("whole", "interval", "until", cut=pl.when(is_cut).then("since"))
        outages = (
            index.failures.events.select(
                "over",
                whole=pl.col("interval").cast(pl.Int64),
                since=pl.max_horizontal("time", running_latest(pl.col("over")).shift()),  # so that none overlap
            )
            .join(bounds, on="whole", maintain_order="left_right")
            .with_columns(since=pl.max_horizontal("since", "cut"), until=pl.min_horizontal("over", "until"))
            .filter(pl.col("until") > pl.col("since") + 1)
        )
        begins, ends = (
            (pl.col(end).clip(upper_bound=_LAST_SECOND) * 1_000_000).cast(TIME) for end in ("since", "until")
        )
        real = service_intervals.filter(one=1).select("key", "interval", begins=begins, ends=ends)
        silences = (
            index.gaps.silences.join(real, on="key")
            .with_columns(since=pl.max_horizontal("since", "begins"), until=pl.min_horizontal("until", "ends"))
            .filter(pl.col("since") < pl.col("until"))
        )
        distinct = silences.select(_SILENCE).unique().sort(_SILENCE)
        places = (
            silences.join(distinct.with_row_index("stretch"), on=_SILENCE).select("interval", "stretch").to_numpy().T
        )
        owners = csr_array((np.ones(silences.height), tuple(places)), shape=(service_intervals.height, distinct.height))
        return cls(_Periods.of(service_intervals), _Periods.of(outages), replace(index.gaps, silences=distinct), owners)

    def up_days(self, since: float, until: float) -> float:
        """Of all hosts, between two times in days."""
        served, down = (
            (periods.until.clip(since, until) - periods.since.clip(since, until)).clip(0).sum()
            for periods in (self.served, self.down)
        )
        return float(served - down)

    def exposure_at(self, now: int) -> Exposure:
        """`now` is in seconds."""
        rows, since, until = self.gaps.parts_at(datetime.fromtimestamp(now, UTC))
        unobserved = _SharedPeriods(self.owners, rows, since / _DAY_MICROS, until / _DAY_MICROS)
        return Exposure(now / DAY_SECONDS, self.served, self.down, unobserved)


def expected_unseen(
    index: Index, queries: pl.DataFrame, seen: pl.DataFrame, half_lives: Iterable[float]
) -> dict[float, pl.Series]:
    """For each half-life, the faded count of events that each query's host probably had while it went unobserved.

    `seen` has the `key` and `time` of those on record, which give the fleet's pace, and may say when one ceased
    to count, in `void_from`, or give each a `weight`. Without this, a fleet that was not read last week would seem to
    have had a quiet one.
    """
    had_joined = (
        index.service_intervals.value(pl.col("one"), index.service_intervals.row_before(KEY, pl.col("time"))) == 1
    )
    seen, service = seen.filter(had_joined), Service.of(index)
    days = seen["time"].to_numpy() / DAY_SECONDS
    void_from = seen["void_from"].fill_null(NEVER).to_numpy() if "void_from" in seen else np.full(len(days), NEVER)
    weights = seen["weight"].to_numpy() if "weight" in seen else np.ones(len(days))
    unseen = {half_life: np.zeros(queries.height) for half_life in half_lives}
    for now, rows, service_intervals in by_survey(queries):
        exposure = service.exposure_at(now)
        if len(exposure.unobserved.stretch):
            host_days = exposure.observed_days(_PACE_HALF_LIFE_DAYS).sum() + _LEAST_HOST_DAYS
            faded = exposure.faded(days, _PACE_HALF_LIFE_DAYS) * weights
            pace = _THINLY_SPREAD * faded[void_from > now].sum() / host_days
            for half_life, counts in unseen.items():
                counts[rows] = pace * exposure.unobserved_days(half_life)[service_intervals]
    # Rounded, or the last trace of an old gap would order hosts that otherwise tie.
    return {half_life: pl.Series(counts.round(3)) for half_life, counts in unseen.items()}
