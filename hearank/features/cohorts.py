"""Cohorts: the recent failure rate of hosts like this one, and how this one compares with them.

The rates are estimated afresh every hour, so they follow a fleet that changes between trainings.
Apart from `rate`, each feature is the logarithm of a ratio, and 0 means nothing unusual.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hearank.core import DAY_SECONDS
from hearank.core.arrays import Floats, Integers
from hearank.core.threads import one_thread
from hearank.features.exposure import Exposure, Service
from hearank.features.index import INTERVAL, KEY, NOW, Index, by_survey
from hearank.features.shrinkage import joint_effects, totals
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import NEVER, Timeline, following

HALF_LIFE_DAYS = 120
TREND_HALF_LIFE_DAYS = 21
NEIGHBOUR_HALF_LIFE_DAYS = 7
INSTALLED = "installed"  # a cohort that every fleet has: hardware installed in the same quarter

# Before any evidence: one failure's worth of belief in 4 per 1,000 host-days, between two published clusters' rates.
_PRIOR_HOST_DAYS = 250
# How many failures it takes to half believe that a host, a rack or this month differs from what was expected.
_HOST_PRIOR, _RACK_PRIOR, _TREND_PRIOR = 1.5, 2.0, 10.0
# A host speaks for its cohorts with one incident, and with one more for each week of the record, if for each of those
# two other hosts have failed.
_DAYS_A_REPEAT, _HOSTS_A_REPEAT = 7, 2


@dataclass(frozen=True)
class _Record:
    """Incidents and `Index.spans` as arrays. A span is a service interval, or its part with one driver and so on."""

    host: Integers
    interval: Integers
    levels: dict[str, Integers]
    rack: Integers | None
    incident_day: Floats
    incident_span: Integers
    typical_until: Floats  # the day until which each says something of other hosts
    most: int  # incidents that one span can add to its cohorts
    charged: pl.DataFrame  # the `time` and `interval` of the incidents in hosts' records, each while its version holds
    believed: Floats | float = 1.0  # the share of each span's incidents that its cohorts take

    def bounded(self, exposure: Exposure) -> "_Record":
        """So that no one host is most of the evidence. The further one is past the bound, the surer it is that the
        fault is its own, so its weight falls towards a flapping host's, which is none."""
        by_host = totals(self.host, self.seen(exposure, HALF_LIFE_DAYS)[0])
        days = exposure.now - exposure.served.since.min(initial=exposure.now)
        others = max(int(np.count_nonzero(by_host)) - 1, 0)
        bound = 1 + min(days / _DAYS_A_REPEAT, others / _HOSTS_A_REPEAT)
        return replace(self, believed=(bound / by_host.clip(bound))[self.host] ** 2)

    def seen(self, exposure: Exposure, half_life: float) -> tuple[Floats, Floats]:
        """The incidents that each span adds to its cohorts, and its observed days, with both fading alike."""
        days = exposure.observed_days(half_life)
        return self._failures(exposure, half_life) * self.believed * (days > 0), days

    def _failures(self, exposure: Exposure, half_life: float) -> Floats:
        faded = exposure.faded(self.incident_day, half_life) * (exposure.now < self.typical_until)
        return totals(self.incident_span, faded, len(self.host)).clip(max=self.most)

    def own(self, exposure: Exposure, half_life: float, days: Floats) -> Floats:
        """All the incidents that count against each interval alone, those of the cards that it was given among them.

        Its last span has them.
        """
        time, begins, ends = (self.charged[name].to_numpy() / DAY_SECONDS for name in ("time", "begins", "ends"))
        faded = exposure.faded(time, half_life) * ((begins <= exposure.now) & (exposure.now < ends))
        last = self.interval.searchsorted(self.charged["interval"].to_numpy(), "right") - 1
        return totals(last, faded, len(days)) * (self.of_interval(days) > 0)

    def of_interval(self, amount: Floats) -> Floats:
        """For each span, the total of its interval."""
        is_uncut = not len(amount) or len(amount) == self.interval[-1] + 1
        return amount if is_uncut else _total_by(self.interval, amount)


def cohorts(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    spans = index.spans(spec.fields)
    record, service = _record(index, spans, spec), Service.of(index, spans)
    if spans.events.height > index.service_intervals.events.height:
        queries = queries.with_columns(interval=spans.row_before(KEY, NOW + 1))
    names = ["rate", "trend", "host", "hardware", "neighbours", *record.levels]
    values = np.zeros((len(names), queries.height), np.float32)
    with one_thread():  # threads gain nothing on arrays this small, and on a busy machine they cost tenfold
        for now, rows, service_intervals in by_survey(queries):
            ratios = _ratios_at(record, service.exposure_at(now))
            values[:, rows] = np.log([ratio[service_intervals] for ratio in ratios])
    return pl.DataFrame(dict(zip(names, values, strict=True)))


def interval_rates(index: Index, spec: FeatureSpec) -> Floats:
    """For each of `Index.service_intervals`, the daily failure rate of its cohorts, as of the history's end."""
    spans = index.spans(spec.fields)
    record = _record(index, spans, spec)
    exposure = Service.of(index, spans).exposure_at(int(index.history.as_of.timestamp()))
    with one_thread():
        rates = _ratios_at(record, exposure)[0]
    days = exposure.observed_days(HALF_LIFE_DAYS) + 1e-9
    return totals(record.interval, rates * (days / record.of_interval(days)))


def _record(index: Index, spans: Timeline, spec: FeatureSpec) -> _Record:
    incidents = index.failures.events.filter(opens=1).join(_repeats(index), "row", "left", maintain_order="left")
    fields = {f"field.{name}": index.field(name) for name in spec.fields}
    fields[INSTALLED] = pl.col("in_service_from").dt.truncate("1q")
    service_intervals = spans.events.select(
        "key", "interval", **{name: values.rank("dense").fill_null(0).cast(pl.Int64) for name, values in fields.items()}
    )
    levels = {name: service_intervals[name].to_numpy() for name in fields}
    typical_until = pl.col("withdrawn").fill_null(NEVER) * (pl.col("typical") & index.is_watched)
    return _Record(
        host=service_intervals["key"].to_numpy(),
        interval=service_intervals["interval"].to_numpy(),
        levels=levels,
        rack=next((level for name, level in levels.items() if name.lower() == f"field.{spec.neighbourhood}"), None),
        incident_day=incidents["time"].to_numpy() / DAY_SECONDS,
        incident_span=incidents.select(spans.row_before(KEY, pl.col("time")).cast(pl.Int64)).to_series().to_numpy(),
        typical_until=incidents.select(typical_until).to_series().to_numpy() / DAY_SECONDS,
        most=index.history.rules.flapping_at,
        charged=index.record.timeline.events.filter(opens=1)
        .select("key", "time", pl.col("interval").cast(pl.Int64))
        .join(index.record.versions, on="key", maintain_order="left"),
    )


def _repeats(index: Index) -> pl.DataFrame:
    """When each `row` is `withdrawn` from its cohorts: a card's repeats were its own, so they leave with it.

    Hardware that is retired whole keeps its record, from which lots and ages are learned, unless the card serves again.
    """
    ends = index.service_intervals.value(pl.min_horizontal("until", following(pl.col("time"))), INTERVAL)
    arrivals = index.charges.filter("brought").group_by("row").agg(arrived=pl.min("since"))
    return (
        index.charges.filter("repeats")
        .select("row", left="until")
        .join(index.failures.events.select("row", INTERVAL), on="row")
        .join(arrivals, on="row", how="left")
        .select("row", withdrawn=pl.when(pl.col("left") < ends).then("left").otherwise("arrived"))
    )


def _ratios_at(record: _Record, exposure: Exposure) -> list[Floats]:
    """Each feature's value for every span, before its logarithm is taken."""
    record = record.bounded(exposure)
    failures, days = record.seen(exposure, HALF_LIFE_DAYS)
    effects = joint_effects(list(record.levels.values()), failures, days)
    if failures.any():
        effects = [effect / np.average(effect, weights=days) for effect in effects]
    relative = np.prod(effects, axis=0)
    rate = relative * (failures.sum() + 1) / (relative @ days + _PRIOR_HOST_DAYS)

    lately, lately_days = record.seen(exposure, TREND_HALF_LIFE_DAYS)
    trend = (lately.sum() + _TREND_PRIOR) / (rate @ lately_days + _TREND_PRIOR)
    ever, ever_days = record.seen(exposure, 10 * HALF_LIFE_DAYS)
    ever_expected = rate * ever_days * (ever.sum() + 1) / (rate @ ever_days + 1)
    own_ever, own = record.own(exposure, 10 * HALF_LIFE_DAYS, ever_days), record.own(exposure, HALF_LIFE_DAYS, days)
    host = (_total_by(record.host, own_ever) + _HOST_PRIOR) / (_total_by(record.host, ever_expected) + _HOST_PRIOR)
    hardware = (record.of_interval(own) + _HOST_PRIOR) / (record.of_interval(rate * days) + _HOST_PRIOR)
    neighbours = _neighbours(record, exposure, rate * trend)
    return [rate, np.full(len(rate), trend), host, hardware, neighbours, *effects]


def _neighbours(record: _Record, exposure: Exposure, rate: Floats) -> Floats:
    """The last days' failures among the other hosts of the rack or switch, against what was expected of them."""
    if (rack := record.rack) is None:
        return np.ones(len(rate))
    failures, days = record.seen(exposure, NEIGHBOUR_HALF_LIFE_DAYS)
    observed, expected = (_total_by(rack, amount) - record.of_interval(amount) for amount in (failures, rate * days))
    return np.where(rack > 0, (observed + _RACK_PRIOR) / (expected + _RACK_PRIOR), 1)


def _total_by(group: Integers, amount: Floats) -> Floats:
    return totals(group, amount)[group]
