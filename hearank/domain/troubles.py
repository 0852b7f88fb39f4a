"""The hosts that are not up, summed up as a person would tell it: a rack as a rack, and a lone host by name."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, TypedDict

import polars as pl

from hearank.core import count_of
from hearank.core.results import rows_of
from hearank.domain.aliases import holds_aliases
from hearank.domain.records import METADATA_PREFIX, metadata_columns
from hearank.domain.risk_list import RiskList
from hearank.domain.status import Status, has_status
from hearank.domain.topology import domain_names

HOST, FLEET, _RACK = "host", "fleet", "rack"
# A group is told as one if this many of its hosts share a status, and they are half of a rack or nearly all of another.
_FEWEST, _OF_A_RACK, _OF_ANOTHER = 3, 0.5, 0.8


class Trouble(TypedDict):
    status: Annotated[Status, "That these hosts share."]
    level: Annotated[str, "`host`, `fleet`, or a metadata field such as `rack`."]
    name: Annotated[str | None, "Of the host or the group. Null for the fleet."]
    hosts: Annotated[int, "How many hosts it stands for. No host is counted twice."]
    of: Annotated[int, "How many the group has."]
    since: Annotated[datetime, "By when most of them had this status."]
    cause: Annotated[str | None, "The commonest."]
    text: Annotated[str, "The same in words, such as `rack r7: 16 of 16 silent since 06:25`."]


def find_troubles(risks: RiskList, among: pl.Series | None = None) -> pl.DataFrame:
    """A row of `Trouble` for each group and lone host: the largest first, and then the newest.

    With `among`, only those hosts are told of. Groups keep their sizes in the whole list.
    """
    is_wanted = True if among is None else pl.col("host").is_in(among.implode())
    return _troubles(risks, ~has_status(Status.UP) & is_wanted).select(*Trouble.__annotations__)


def trouble_of(risks: RiskList, host: str) -> Trouble | None:
    """The one that a host is part of, if it is not up."""
    troubles = _troubles(risks, ~has_status(Status.UP)).filter(pl.col("members").list.contains(host))
    return next(iter(rows_of(troubles, Trouble)), None)


def say_troubles(troubles: pl.DataFrame, most: int = 8) -> list[str]:
    """In at most this many lines. The last counts those that have no room."""
    if troubles.height <= most:
        return troubles["text"].to_list()
    rest = dict(troubles.slice(most - 1).group_by("status").agg(pl.sum("hosts")).iter_rows())
    counts = ", ".join(f"{rest[status]:,} {status}" for status in Status if status in rest)
    return [*troubles["text"].head(most - 1), f"and {count_of(sum(rest.values()), 'more host')}: {counts}"]


def _troubles(risks: RiskList, is_told: pl.Expr) -> pl.DataFrame:
    told = risks.hosts.filter(is_told).select("host", "status", since="status_since", cause="status_cause")
    alone = told.select("host", level=pl.lit(HOST), name="host", of=pl.lit(1, pl.UInt32), struck=pl.lit(1, pl.UInt32))
    groups = _struck_groups(risks, is_told) if told.height >= _FEWEST else ()
    # Each host goes with the group that takes in the most, and of those that take in as many, with the first.
    chosen = pl.concat([*groups, alone]).sort("struck", descending=True, maintain_order=True)
    troubles = (
        told.join(chosen.unique("host", keep="first"), on="host")
        .group_by("status", "level", "name", "of")
        .agg(
            members="host",
            hosts=pl.len(),
            since=pl.col("since").sort().get(pl.len() // 2),
            cause=pl.col("cause").mode().min(),
        )
        .sort("hosts", "since", "name", "status", descending=[True, True, False, False], nulls_last=True)
    )
    return troubles.with_columns(text=_in_words(risks.as_of))


def _struck_groups(risks: RiskList, is_told: pl.Expr) -> Iterator[pl.DataFrame]:
    hosts = risks.hosts
    fields = [name.removeprefix(METADATA_PREFIX) for name in metadata_columns(hosts) if not holds_aliases(name)]
    network = domain_names(hosts, [level for level in risks.topology if level in fields])
    levels = sorted(fields, key=lambda level: (level != _RACK, level not in network))
    groups = [(level, network[level] if level in network else hosts[METADATA_PREFIX + level]) for level in levels]
    whole = FLEET, pl.repeat(FLEET, hosts.height, eager=True)
    # A field that all hosts share says no more than the fleet does.
    for level, names in (*groups[: _RACK in levels], whole, *groups[_RACK in levels :]):
        placed = hosts.select("host", "status", name=names).with_columns(of=pl.len().over("name"))
        struck = placed.filter(is_told).drop_nulls("name").with_columns(struck=pl.len().over("name", "status"))
        share = _OF_A_RACK if level == _RACK else _OF_ANOTHER
        yield struck.filter(pl.col("struck") >= _FEWEST, pl.col("struck") >= share * pl.col("of")).select(
            "host", level=pl.lit(level), name=pl.when(level != FLEET).then("name"), of="of", struck="struck"
        )


def _in_words(as_of: datetime) -> pl.Expr:
    since, level, name = pl.col("since"), pl.col("level"), pl.col("name")
    time = pl.when(since.dt.date() == as_of.date()).then(since.dt.strftime("%H:%M"))
    state = pl.concat_str("status", time.otherwise(since.dt.strftime("%Y-%m-%d %H:%M")), separator=" since ")
    group = pl.when(name.str.starts_with(level)).then(name).when(level == FLEET).then(pl.lit("the fleet"))
    return (
        pl.when(level == HOST)
        .then(pl.concat_str(name + ": " + state, " (" + pl.col("cause") + ")", ignore_nulls=True))
        .otherwise(pl.format("{}: {} of {} {}", group.otherwise(level + " " + name), "hosts", "of", state))
    )
