"""The riskiest hosts, all of them, or one: what a list says with no history read.

Each function takes the list, since the server holds its own in memory.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import polars as pl

from hearank.core import InputError, now
from hearank.core.results import HIDDEN, INLINE, As
from hearank.domain.changes import Selection, without_ties
from hearank.domain.pools import Selector, check_values, pool_named
from hearank.domain.risk_list import HostRows, RiskList
from hearank.domain.troubles import Trouble, find_troubles
from hearank.history.names.matching import with_hosts_named

if TYPE_CHECKING:
    from hearank.settings import Settings


@dataclass(frozen=True)
class FromList:
    risks: Annotated[RiskList, INLINE]  # with only the hosts that match, and the diagnostics that bear on them
    at: Annotated[datetime, HIDDEN]  # for which it was asked

    @property
    def stale(self) -> Annotated[bool, "Whether the list has expired."]:
        return self.risks.is_stale(self.at)


@dataclass(frozen=True)
class Hosts(FromList):
    total: Annotated[int, "How many hosts there are to choose from."]
    hosts: Annotated[HostRows, "Riskiest first."]


@dataclass(frozen=True)
class Overview(FromList):
    """A ranking that leads with status."""

    fleet: Annotated[RiskList, HIDDEN]  # the whole list in service, since a part cannot tell what all hosts share
    standing_out: Annotated[pl.Series, HIDDEN]  # the hosts of the ranking's top, but for any that a tie put there

    @property
    def troubles(self) -> Annotated[pl.DataFrame, As(list[Trouble]), "The hosts that match and are not up, summed up."]:
        return find_troubles(self.fleet, self.risks.hosts["host"])

    @property
    def not_up(self) -> Annotated[HostRows, "Each of them, unless all that it has is a gap that the fleet shares."]:
        return self.fleet.not_up.filter(pl.col("host").is_in(self.risks.hosts["host"].implode()))

    @property
    def exclude(self) -> Annotated[list[str], "Those, and the top without its ties: the hosts to keep a job off."]:
        return pl.concat([self.not_up["host"], self.standing_out]).unique().sort().to_list()


@dataclass(frozen=True)
class Top(Hosts, Overview):
    down: Annotated[HostRows, "The hosts that match and are down. They have no rank."]

    @property
    def ranked(self) -> Annotated[int, "The same as `total`."]:
        return self.total


def select(
    risks: RiskList,
    percent: float = 5,
    count: int | None = None,
    where: Selector | None = None,
    pool: str | None = None,
    settings: "Settings | None" = None,
) -> Selection:
    """What a user asked for, unless it leaves no host: a misspelt filter would quietly keep nothing from a job."""
    if not 0 < percent <= 100:
        raise InputError(f"percent must be over 0 and at most 100, not {percent}.")
    if count is not None and count < 1:
        raise InputError(f"count must be 1 or more, not {count}.")
    selectors, said = [], []
    if pool is not None:
        selectors.append(pool_named(settings.fleet.pools if settings else {}, pool))
        said.append(f"pool {pool}")
    if where:
        selectors.append(with_hosts_named(where, risks.hosts, settings.fleet.aliases if settings else {}))
        check_values(risks.hosts, selectors[-1])
        said += [f"{name}={value}" for name, values in where.items() for value in values]
    selection = Selection(percent, count, selectors, ", ".join(said))
    if selectors and selection.narrow(risks).hosts.is_empty():
        raise InputError(f"No host in the list of {risks.as_of.date()} matches all of: {selection.scope}.")
    return selection


def riskiest_hosts(risks: RiskList, selection: Selection, at: datetime | None = None) -> Top:
    matching = selection.narrow(risks)
    ranked, top = matching.ranked, selection.head(matching)
    standing_out = without_ties(top, ranked, "probability")["host"]
    return Top(matching, at or now(), risks, standing_out, total=ranked.height, hosts=top, down=matching.down)


def all_hosts(
    risks: RiskList, selection: Selection, at: datetime | None = None, offset: int = 0, limit: int | None = None
) -> Hosts:
    """Those that are down come last."""
    matching = selection.narrow(risks)
    return Hosts(matching, at or now(), matching.hosts.height, matching.hosts.slice(offset, limit))
