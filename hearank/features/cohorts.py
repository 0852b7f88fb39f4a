"""Cohorts: the recent failure rate of hosts like this one, and how this one compares with them.

The rates are estimated afresh at each as-of time, so they follow a fleet that changes between trainings.
Apart from `rate`, each feature is the logarithm of a ratio, and 0 means nothing unusual.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from hearank.core.times import DAY_SECONDS
from hearank.features.index import Index
from hearank.features.shrinkage import Floats, joint_effects, totals
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import following, running_latest

HALF_LIFE_DAYS = 120
TREND_HALF_LIFE_DAYS = 21
NEIGHBOUR_HALF_LIFE_DAYS = 7
INSTALLED = "installed"  # a cohort that every fleet has: hardware installed in the same quarter

# Before any evidence: one failure's worth of belief in 4 per 1,000 host-days, between two published clusters' rates.
_PRIOR_HOST_DAYS = 250
# How many failures it takes to half believe that a host, a rack or this month differs from what was expected.
_HOST_PRIOR, _RACK_PRIOR, _TREND_PRIOR = 1.5, 2.0, 10.0

_LEAST_UPTIME = 0.01  # of a spell: a host that has failed has been up, whatever its tickets say

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class _Record:
    """Spells and incidents as arrays. Times are in days."""

    since: Floats
    until: Floats
    host: Integers
    levels: dict[str, Integers]
    incident_time: Floats
    incident_spell: Integers
    outage_since: Floats
    outage_until: Floats
    outage_spell: Integers

    def seen_at(self, now: float, half_life: float) -> tuple[Floats, Floats]:
        """Each spell's incidents and days up before `now`, with both fading alike."""
        speed = math.log(2) / half_life

        def faded_days(since: Floats, until: Floats) -> Floats:
            length = (np.minimum(until, now) - since).clip(0)
            days: Floats = np.exp(-speed * (now - until).clip(0)) * -np.expm1(-speed * length) / speed
            return days

        served = faded_days(self.since, self.until)
        down = totals(self.outage_spell, faded_days(self.outage_since, self.outage_until), len(served))
        exposure = np.maximum(served - down, _LEAST_UPTIME * served)
        past = self.incident_time < now
        faded = np.exp(-speed * (now - self.incident_time[past]))
        return totals(self.incident_spell[past], faded, len(exposure)) * (exposure > 0), exposure


def cohorts(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    record = _record(index, spec)
    names = ["rate", "trend", "host", "hardware", "neighbours", *record.levels]
    values = np.zeros((len(names), queries.height), np.float32)
    with threadpool_limits(1):  # threads gain nothing on arrays this small, and on a busy machine they cost tenfold
        for (now,), day in queries.select("now", "spell").with_row_index().group_by("now"):
            spells = day["spell"].to_numpy()
            values[:, day["index"].to_numpy()] = np.log(
                [ratio[spells] for ratio in _ratios_at(record, now / DAY_SECONDS)]
            )
    return pl.DataFrame(dict(zip(names, values, strict=True)))


def _record(index: Index, spec: FeatureSpec) -> _Record:
    incidents = index.failures.events.filter(opens=1)
    fields = {f"field.{name}": index.field(name) for name in spec.fields}
    fields[INSTALLED] = pl.col("in_service_from").dt.truncate("1q")
    spells = index.spells.events.select(
        "key",
        # Hosts may have served for years before anyone recorded failures, and those years prove nothing.
        since=pl.col("time").clip(lower_bound=incidents.select(pl.min("time")).item()),
        until=pl.min_horizontal(pl.col("until").fill_null(0), following(pl.col("time"))),
        **{name: values.rank("dense").fill_null(0).cast(pl.Int64) for name, values in fields.items()},
    )
    outages = index.failures.events.select(
        pl.col("spell").cast(pl.Int64),
        since=pl.max_horizontal("time", running_latest(pl.col("over")).shift()),  # so that none overlap
        until=pl.min_horizontal("over", pl.lit(spells["until"]).gather("spell")),
    ).filter(pl.col("until") > pl.col("since") + 1)
    return _Record(
        since=spells["since"].to_numpy() / DAY_SECONDS,
        until=spells["until"].to_numpy() / DAY_SECONDS * (not incidents.is_empty()),
        host=spells["key"].to_numpy(),
        levels={name: spells[name].to_numpy() for name in fields},
        incident_time=incidents["time"].to_numpy() / DAY_SECONDS,
        incident_spell=incidents["spell"].cast(pl.Int64).to_numpy(),
        outage_since=outages["since"].to_numpy() / DAY_SECONDS,
        outage_until=outages["until"].to_numpy() / DAY_SECONDS,
        outage_spell=outages["spell"].to_numpy(),
    )


def _ratios_at(record: _Record, now: float) -> list[Floats]:
    """Each feature's value for every spell, before its logarithm is taken."""
    failures, exposure = record.seen_at(now, HALF_LIFE_DAYS)
    effects = joint_effects(list(record.levels.values()), failures, exposure)
    if failures.any():
        effects = [effect / np.average(effect, weights=exposure) for effect in effects]
    relative = np.prod(effects, axis=0)
    rate = relative * (failures.sum() + 1) / (relative @ exposure + _PRIOR_HOST_DAYS)

    lately, lately_exposed = record.seen_at(now, TREND_HALF_LIFE_DAYS)
    trend = (lately.sum() + _TREND_PRIOR) / (rate @ lately_exposed + _TREND_PRIOR)
    ever, ever_exposed = record.seen_at(now, 10 * HALF_LIFE_DAYS)
    ever_expected = rate * ever_exposed * (ever.sum() + 1) / (rate @ ever_exposed + 1)
    host = (_total_by(record.host, ever) + _HOST_PRIOR) / (_total_by(record.host, ever_expected) + _HOST_PRIOR)
    hardware = (failures + _HOST_PRIOR) / (rate * exposure + _HOST_PRIOR)
    neighbours = _neighbours(record, now, rate * trend)
    return [rate, np.full(len(rate), trend), host, hardware, neighbours, *effects]


def _neighbours(record: _Record, now: float, rate: Floats) -> Floats:
    """The last days' failures among the other hosts of the rack, against what was expected of them."""
    rack = next((level for name, level in record.levels.items() if name.lower() == "field.rack"), None)
    if rack is None:
        return np.ones(len(rate))
    failures, exposure = record.seen_at(now, NEIGHBOUR_HALF_LIFE_DAYS)
    observed, expected = (_total_by(rack, amount) - amount for amount in (failures, rate * exposure))
    return np.where(rack > 0, (observed + _RACK_PRIOR) / (expected + _RACK_PRIOR), 1)


def _total_by(group: Integers, amount: Floats) -> Floats:
    return totals(group, amount)[group]
