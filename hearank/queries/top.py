"""The riskiest hosts, all of them, or one: what a list says with no history read.

Each function takes the list, since the server holds its own in memory.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import polars as pl

from hearank.core import InputError, now
from hearank.core.results import HIDDEN, INLINE
from hearank.domain.changes import Selection
from hearank.domain.pools import Selector, check_values, pool_named
from hearank.domain.risk_list import HostRows, RiskList


@dataclass(frozen=True)
class FromList:
    risks: Annotated[RiskList, INLINE]
    at: Annotated[datetime, HIDDEN]  # for which it was asked

    @property
    def stale(self) -> Annotated[bool, "Whether the list has expired."]:
        return self.risks.is_stale(self.at)


@dataclass(frozen=True)
class Hosts(FromList):
    total: Annotated[int, "How many hosts there are to choose from."]
    hosts: Annotated[HostRows, "Riskiest first."]


@dataclass(frozen=True)
class Top(Hosts):
    down: Annotated[HostRows, "The hosts that match and are down. They have no rank."]
    matching: Annotated[pl.DataFrame, HIDDEN]

    @property
    def ranked(self) -> Annotated[int, "The same as `total`."]:
        return self.total


def select(
    risks: RiskList,
    percent: float = 5,
    count: int | None = None,
    where: Selector | None = None,
    pool: str | None = None,
    pools: Mapping[str, Selector] | None = None,
) -> Selection:
    """What a user asked for, unless it leaves no host: a misspelt filter would quietly keep nothing from a job."""
    if not 0 < percent <= 100:
        raise InputError(f"percent must be over 0 and at most 100, not {percent}.")
    if count is not None and count < 1:
        raise InputError(f"count must be 1 or more, not {count}.")
    check_values(risks.hosts, where := where or {})
    said = [f"{name}={value}" for name, values in where.items() for value in values]
    selection = Selection(percent, count, [where], ", ".join(said))
    if pool is not None:
        selection = Selection(
            percent, count, [where, pool_named(pools or {}, pool)], ", ".join([f"pool {pool}", *said])
        )
    if selection.scope and selection.narrow(risks).hosts.is_empty():
        raise InputError(f"No host in the list of {risks.as_of.date()} matches all of: {selection.scope}.")
    return selection


def riskiest_hosts(risks: RiskList, selection: Selection, at: datetime | None = None) -> Top:
    matching = selection.narrow(risks)
    return Top(risks, at or now(), matching.ranked.height, selection.top(risks), matching.down, matching.hosts)


def all_hosts(
    risks: RiskList, selection: Selection, at: datetime | None = None, offset: int = 0, limit: int | None = None
) -> Hosts:
    """Those that are down come last."""
    hosts = selection.narrow(risks).hosts
    return Hosts(risks, at or now(), hosts.height, hosts.slice(offset, limit))
