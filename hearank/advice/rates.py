"""A host's mean failure rate, from each of the three places that the impact commands can take it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hearank.advice.reliability import IS_AVAILABLE, measure_fleet, named_hosts, rated_hosts
from hearank.core.errors import InputError, NotEnoughDataError
from hearank.core.text import count_of, some_of
from hearank.core.times import DAY, format_time
from hearank.domain.pools import select_pool
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.settings import Settings

_THOUSAND_DAYS = 1000 * DAY.total_seconds()


@dataclass(frozen=True)
class HostRate:
    per_second: float
    gpus_per_host: float
    basis: str  # where it came from, to finish the sentence "The rate is ..."
    risks: RiskList | None = None  # the list that gave it
    available_gpus: int | None = None  # of the hosts that it was taken from

    @property
    def per_1000_days(self) -> float:
        return self.per_second * _THOUSAND_DAYS

    def of_job(self, gpus: int) -> float:
        return self.per_second * math.ceil(round(gpus / self.gpus_per_host, 6))

    def describe(self) -> str:
        return f"The rate, {self.per_1000_days:,.3g} failures per 1000 host-days, is {self.basis}."


def stated_rate(per_1000_days: float, settings: Settings) -> HostRate:
    gpus = settings.fleet.gpus_per_host
    return HostRate(per_1000_days / _THOUSAND_DAYS, gpus, f"as stated, for hosts of {count_of(gpus, 'GPU')}")


def predicted_rate(
    risks: RiskList, settings: Settings, pool: str | None = None, names: Sequence[str] | None = None
) -> HostRate:
    """Over the available hosts of the fleet or a pool, or over exactly the hosts named."""
    hosts = rated_hosts(risks, settings, pool if names is None else None)
    if names is not None:
        hosts, unknown = named_hosts(hosts, names, settings)
        if unrated := [*unknown, *hosts.filter(~IS_AVAILABLE)["host"]]:
            raise InputError(
                f"The list has no risk for {some_of(unrated)}: unknown, down or not reporting. Leave them out."
            )
    hosts = hosts.filter(IS_AVAILABLE)
    if hosts.is_empty():
        raise NotEnoughDataError("No host of the list is available. Check the pool, or state the rate.")
    gpus, fleet = int(hosts["gpus"].sum()), count_of(hosts.height, "simulated host" if risks.simulated else "host")
    basis = f"from the risks of {fleet} as of {format_time(risks.as_of)}"
    return HostRate(float(hosts["rate"].sum()) / hosts.height, gpus / hosts.height, basis, risks, gpus)


def measured_rate(history: History, settings: Settings, pool: str | None = None) -> HostRate:
    if pool is not None:
        spells = select_pool(history.spells, settings.fleet.pools, pool)
        history = replace(history, spells=spells, failures=history.failures.join(spells, on="host", how="semi"))
    measured = measure_fleet(history, settings)
    basis = f"measured from {count_of(measured.failures, 'failure')} before {format_time(history.as_of)}"
    return HostRate(measured.host_rate, measured.gpus_per_host, basis)
