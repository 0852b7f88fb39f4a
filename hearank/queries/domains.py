"""Which racks, switches or other domains are riskiest."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

import polars as pl

from hearank.advice.domains import Domain, rank_domains
from hearank.core import now
from hearank.core.results import HIDDEN, As
from hearank.domain.changes import Selection, without_ties
from hearank.domain.risk_list import RiskList, share_of
from hearank.domain.topology import domains_at
from hearank.queries.top import Overview


@dataclass(frozen=True)
class Domains(Overview):
    level: Annotated[str, "What the domains are, such as `switch`."]
    total: Annotated[int, "How many there are."]
    unplaced: Annotated[int, "How many hosts are in none."]
    domains: Annotated[pl.DataFrame, As(list[Domain]), "Riskiest first."]
    is_place: Annotated[bool, "True of racks and the network's levels. Others are ranked by `mean_probability`."]
    members: Annotated[pl.DataFrame, HIDDEN]  # each `host` and its `domain`


def riskiest_domains(
    risks: RiskList, level: str, selection: Selection, rack_field: str, at: datetime | None = None, fewest: int = 0
) -> Domains:
    """The selection's share is one of the domains, which are made of the hosts that match it."""
    names = domains_at(risks.hosts, risks.topology, level)
    matching = selection.narrow(replace(risks, hosts=risks.hosts.with_columns(domain=names)))
    hosts = matching.hosts
    # No job fills a lot, and the largest would always come first.
    is_place = names.name in (*risks.topology, rack_field)
    figure = "expected_failures" if is_place else "mean_probability"
    ranked = rank_domains(hosts, figure)
    top = ranked.head(max(selection.count or share_of(ranked.height, selection.percent), fewest))
    standing_out = without_ties(top, ranked, figure)["domain"]
    return Domains(
        replace(matching, hosts=hosts.drop("domain")),
        at or now(),
        risks,
        hosts["host"].filter(hosts["domain"].is_in(standing_out.implode())),
        level=names.name,
        total=ranked.height,
        unplaced=hosts["domain"].null_count(),
        domains=top,
        is_place=is_place,
        members=hosts.select("host", "domain"),
    )
