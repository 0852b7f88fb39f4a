"""How often hosts fail: as stated, as a list predicts, or as their history shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from hearank.core import DAY, InputError, NotEnoughDataError, count_of, format_duration, format_time, some_of
from hearank.domain.pools import select_pool
from hearank.domain.risk_list import RiskList
from hearank.domain.status import Status, has_status, is_trusted
from hearank.history.fleet import History
from hearank.history.incidents.merging import merge_incidents
from hearank.history.names.matching import match_listed
from hearank.history.observation.gaps import unobserved_spans, unwatched_failures
from hearank.impact import failure_rates, random_speed
from hearank.settings import Settings

IS_AVAILABLE = is_trusted() & (pl.col("gpus") > 0)
# A scheduler that knows nothing of slow hosts gives them jobs too.
TAKES_JOBS = (is_trusted() | has_status(Status.SLOW)) & (pl.col("gpus") > 0)
_THOUSAND_DAYS = 1000 * DAY.total_seconds()


class Outage(NamedTuple):
    """One that was measured. It stops a job once, however many of the job's hosts it takes."""

    per_second: float  # one in the time that was measured
    share: float  # of the hosts


@dataclass(frozen=True)
class HostRate:
    per_second: float
    gpus_per_host: float
    basis: str  # where it came from, to finish the sentence "The rate is ..."
    risks: RiskList | None = None  # the list that gave it
    available_gpus: int | None = None  # of the hosts that it was taken from
    outages: Sequence[Outage] = ()
    speeds: Sequence[float] = ()  # of the slow ones among those hosts

    @property
    def per_1000_days(self) -> float:
        return self.per_second * _THOUSAND_DAYS

    def of_job(self, gpus: int) -> float:
        hosts = self._hosts(gpus)
        return self.per_second * hosts + sum(rate * (1 - (1 - share) ** hosts) for rate, share in self.outages)

    def speed_of_job(self, gpus: int) -> float:
        return random_speed(self.speeds, self._hosts(self.available_gpus or 0), self._hosts(gpus))

    def _hosts(self, gpus: int) -> int:
        return math.ceil(round(gpus / self.gpus_per_host, 6))

    def describe(self) -> str:
        outages = f" Beside those, {count_of(len(self.outages), 'outage')} stopped jobs too." if self.outages else ""
        slow = (
            f" Slow among them: {len(self.speeds):,}, the slowest at {min(self.speeds):.0%} of its peers' speed."
            if self.speeds
            else ""
        )
        return f"The rate, {self.per_1000_days:,.3g} failures per 1000 host-days, is {self.basis}.{outages}{slow}"


@dataclass(frozen=True)
class Measured:
    failures: int
    host_seconds: float  # in service, observed, and not under repair
    gpus_per_host: float
    repair_seconds: float | None  # the mean; None if the record has no finished repair
    outages: Sequence[Outage]

    @property
    def host_rate(self) -> float:
        return self.failures / self.host_seconds

    def mean_repair(self) -> float:
        if self.repair_seconds is None:
            raise NotEnoughDataError(
                "The store's recent failures have no repair times. Import failures with an `end`, or state the time."
            )
        return self.repair_seconds


def stated_rate(per_1000_days: float, settings: Settings) -> HostRate:
    gpus = settings.fleet.gpus_per_host
    return HostRate(per_1000_days / _THOUSAND_DAYS, gpus, f"as stated, for hosts of {count_of(gpus, 'GPU')}")


def predicted_rate(
    risks: RiskList, settings: Settings, pool: str | None = None, names: Sequence[str] | None = None
) -> HostRate:
    """Over the hosts of the fleet or a pool that take jobs, or over exactly the hosts named."""
    hosts = rated_hosts(risks, settings, pool if names is None else None)
    if names is not None:
        hosts, unknown = named_hosts(hosts, names, settings)
        if unrated := [*unknown, *hosts.filter(~TAKES_JOBS)["host"]]:
            raise InputError(
                f"The list has no risk for {some_of(unrated)}: unknown, down or not reporting. Leave them out."
            )
    hosts = hosts.filter(TAKES_JOBS)
    if hosts.is_empty():
        raise NotEnoughDataError("No host of the list is available. Check the pool, or state the rate.")
    gpus, fleet = int(hosts["gpus"].sum()), count_of(hosts.height, "simulated host" if risks.simulated else "host")
    basis = f"from the risks of {fleet} as of {format_time(risks.as_of)}"
    rate, speeds = float(hosts["rate"].sum()) / hosts.height, hosts["speed"].filter(hosts["speed"] < 1).to_list()
    return HostRate(rate, gpus / hosts.height, basis, risks, gpus, speeds=speeds)


def measured_rate(history: History, settings: Settings, pool: str | None = None) -> HostRate:
    if pool is not None:
        service_intervals = select_pool(history.service_intervals, settings.fleet.pools, pool)
        failures, outages = (
            rows.join(service_intervals, on="host", how="semi") for rows in (history.failures, history.outages)
        )
        history = replace(history, service_intervals=service_intervals, failures=failures, outages=outages)
    measured = measure_fleet(history, settings)
    basis = f"measured from {count_of(measured.failures, 'failure')} before {format_time(history.as_of)}"
    return HostRate(measured.host_rate, measured.gpus_per_host, basis, outages=measured.outages)


def rated_hosts(risks: RiskList, settings: Settings, pool: str | None = None) -> pl.DataFrame:
    """A list's hosts, safest first, each with its `gpus` and its `rate` of failures a second."""
    hosts = risks.comparable_hosts if pool is None else select_pool(risks.comparable_hosts, settings.fleet.pools, pool)
    rates = failure_rates(hosts["probability"].fill_null(1).to_numpy(), (risks.horizon_days * DAY).total_seconds())
    return hosts.with_columns(pl.col("gpus").fill_null(settings.fleet.gpus_per_host), rate=rates).reverse()


def named_hosts(hosts: pl.DataFrame, names: Sequence[str], settings: Settings) -> tuple[pl.DataFrame, list[str]]:
    """The hosts that have these names or aliases, and the names that match none."""
    meant = match_listed(names, hosts, settings.fleet.aliases)
    return hosts.filter(pl.col("host").is_in(list(meant.values()))), [name for name in names if name not in meant]


def measure_fleet(history: History, settings: Settings) -> Measured:
    """Count incidents, running time and repairs over the last `impact.measure_over`."""
    as_of, window = history.as_of, settings.impact.measure_over
    recorded = pl.concat([history.service_intervals["in_service_from"], history.failures["start"]]).drop_nulls().sort()
    since = as_of - min(window, as_of - next(iter(recorded), as_of))
    incidents = merge_incidents(history.all_failures)
    lately = incidents.filter(pl.col("start") >= since)
    recent = lately.filter(pl.col("outage").is_null()).join(unwatched_failures(history), ["host", "start"], "anti")
    service_intervals = history.service_intervals.with_columns(
        pl.col("gpus").fill_null(settings.fleet.gpus_per_host),
        seconds=_overlap(since, as_of, starts=["in_service_from"], ends=["in_service_until"]),
    )
    down = incidents.join(service_intervals, on="host").select(
        _overlap(since, as_of, starts=["start", "in_service_from"], ends=["end", "in_service_until"]).sum()
    )
    unobserved = (
        unobserved_spans(history)
        .join(service_intervals, on="host")
        .select(_overlap(since, as_of, starts=["since", "in_service_from"], ends=["until", "in_service_until"]).sum())
    )
    in_service = float(service_intervals["seconds"].sum())
    running = in_service - down.item() - unobserved.item()
    if not history.has_inventory:
        raise NotEnoughDataError(
            "The store knows only hosts that failed, so their failure rate cannot be measured. "
            "Add the rest with `hearank import hosts`, or state the rate."
        )
    if recent.is_empty() or running <= 0:
        raise NotEnoughDataError(
            f"The store has no failures in the {format_duration(window)} before {format_time(as_of)}. "
            "Give an earlier --as-of, raise impact.measure_over, or state the rate."
        )
    repairs = (recent["end"] - recent["start"]).drop_nulls()
    mean_repair = repairs.filter(repairs > timedelta(0)).mean()
    seconds = (as_of - since).total_seconds()
    struck = lately.drop_nulls("outage").group_by("outage").agg(pl.n_unique("host")).sort("outage")["host"]
    return Measured(
        failures=recent.height,
        host_seconds=running,
        gpus_per_host=float((service_intervals["gpus"] * service_intervals["seconds"]).sum()) / in_service,
        repair_seconds=mean_repair.total_seconds() if isinstance(mean_repair, timedelta) else None,
        outages=[Outage(1 / seconds, min(hosts * seconds / in_service, 1)) for hosts in struck],
    )


def _overlap(since: datetime, until: datetime, *, starts: list[str], ends: list[str]) -> pl.Expr:
    """The seconds that all these periods share. A null start or end is open."""
    shared = pl.min_horizontal(pl.lit(until), *ends) - pl.max_horizontal(pl.lit(since), *starts)
    return shared.dt.total_seconds().clip(lower_bound=0).cast(pl.Float64)
