"""A host's status is a fact about now, and its risk a forecast. A hold freezes the forecast alone."""

from dataclasses import replace

import polars as pl

from hearank.core import DAY
from hearank.domain.risk_list import RiskList

_DOWN, _ON_PROBATION = pl.col("rank").is_null(), pl.col("probation_until").is_not_null()
# The rows of a list whose status keeps them out of the safe tier, whatever their risk.
_IN_TROUBLE = _DOWN | _ON_PROBATION | pl.col("unobserved_since").is_not_null()


def hosts_in_trouble(risks: RiskList) -> list[str]:
    return risks.comparable_hosts.filter(_IN_TROUBLE)["host"].to_list()


def status_over_order(held: RiskList, order: RiskList | None) -> RiskList:
    """A held list's hosts, with their status of now and the risks of the last list that was not held.

    A host that has left since keeps its row, and one that has joined has a row only while it is in trouble.
    With no order left, all hosts are alike but for their status.
    """
    hosts, risk, frozen = held.comparable_hosts, pl.col("probability"), pl.col("frozen")
    if order:
        earlier = order.over(held.horizon_days * DAY).hosts
        places = earlier.select("host", frozen=risk, known=True)
        hosts = hosts.join(places, on="host", how="left").filter(pl.col("known") | _IN_TROUBLE).drop("known")
        hosts = pl.concat([hosts, earlier.join(hosts, on="host", how="anti")], how="diagonal_relaxed")
    else:
        hosts = hosts.with_columns(frozen=risk.mean())
    # The failure behind a probation is a fact too, so the risk may rise. No held list lowers one.
    chance = pl.when(_ON_PROBATION).then(pl.max_horizontal(risk, frozen)).otherwise(pl.coalesce(frozen, risk))
    hosts = hosts.with_columns(probability=pl.when(~_DOWN).then(chance)).drop("frozen")
    hosts = hosts.sort(risk, "host", descending=[True, False], nulls_last=True)
    hosts = hosts.with_columns(rank=pl.when(~_DOWN).then(pl.int_range(1, pl.len() + 1)))
    return replace(held, hosts=hosts, expires=min(held.expires, (order or held).expires))
