"""What a placed job should hold in reserve."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

import polars as pl

from hearank.advice.placement.choosing import nearest_others
from hearank.advice.placement.limits import Limits
from hearank.core import HOUR, InputError, count_of
from hearank.domain.topology import domain_names
from hearank.impact import arrange_groups, best_spares, golomb_ruler, wipe_out_risk


@dataclass(frozen=True)
class Spares:
    count: Annotated[int, "The number that gives the most work a host."]
    hosts: Annotated[list[str], "The nearest and safest of those that can join it. Fewer, if no more can."]
    repair_hours: Annotated[float, "How long a failed host is taken to be away."]
    blocked: Annotated[float, "The share of time in which the spares still run out."]


@dataclass(frozen=True)
class Groups:
    ruler: Annotated[list[int], "Group g holds the shards g + each of these, modulo the number of groups."]
    hosts: Annotated[list[list[str]], "Of each group."]
    wipe_out_ratio: Annotated[float, "The risk that a shard loses all its holders, over that in order of name."]


def plan_spares(hosts: pl.DataFrame, chosen: pl.DataFrame, limits: Limits, repair: timedelta) -> Spares:
    count, blocked = best_spares(chosen.height, float(chosen["rate"].sum()), repair.total_seconds())
    return Spares(count, nearest_others(hosts, chosen, limits, count), repair / HOUR, blocked)


def plan_groups(chosen: pl.DataFrame, topology: Sequence[str], groups: int, redundancy: int) -> Groups:
    """A group stays within few domains, and there gets hosts of like risk, since it can be lost only once."""
    ruler = golomb_ruler(groups, redundancy)
    if chosen.height % groups:
        raise InputError(
            f"The job's {count_of(chosen.height, 'host')} do not make {groups:,} equal groups. "
            "Change the number of groups, or of GPUs."
        )

    def grouped(ordered: pl.DataFrame) -> pl.DataFrame:
        number = pl.int_range(pl.len()) // (chosen.height // groups)
        return ordered.group_by(group=number, maintain_order=True).agg("host", pl.sum("rate"))

    widest_first = domain_names(chosen, topology).get_columns()[::-1] if topology else []
    alike, by_name = grouped(chosen.sort(*widest_first, "rate", "host")), grouped(chosen.sort("host"))
    arranged = alike[arrange_groups(alike["rate"].to_numpy(), ruler)]
    risk, usual = (wipe_out_risk(option["rate"].to_numpy(), ruler) for option in (arranged, by_name))
    return Groups(list(ruler), (arranged if risk < usual else by_name)["host"].to_list(), min(risk / usual, 1))
