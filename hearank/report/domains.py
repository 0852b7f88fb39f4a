"""Where a list's risk sits, from the rows of `top --by`: as the map's tiles, and as tables of the riskiest groups."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from hearank.domain.records import METADATA_PREFIX
from hearank.domain.status import Status, has_status
from hearank.report.columns import RISK, as_columns
from hearank.report.content import Grouping, Report

MAX_TILES = 2000
_MAX_TABLES = _MAX_ROWS = 6
_ORDER = {"rack": 0, "lot": 1, "model": 2}  # by a field's last word; other fields follow
_ENOUGH_HOSTS = 5


@dataclass(frozen=True)
class GroupTable:
    by: Grouping
    groups: int
    rows: list[dict[str, Any]]  # riskiest first, by their `risk`


def map_data(report: Report, top: int) -> list[dict[str, Any]]:
    """For each level that divides the fleet. Its tiles are grouped by their `parent`, the next wider domain."""
    maps = []
    for level in (one for one in report.groupings if one.is_place and one.domains.height > 1):
        tiles = _for_browsing(level, report, top)
        # However safe it was, a domain that is dark is never left out.
        tiles = tiles.filter(pl.col("state").is_null().rank("ordinal") <= MAX_TILES)
        maps.append(
            {
                "level": level.field,
                "wider": level.wider,
                "domains": level.domains.height,
                "unplaced": level.names.null_count(),
                "usual": level.domains.drop_nulls("rank")["expected_failures"].mean(),
                "tiles": as_columns(
                    tiles.select(
                        *(
                            "domain",
                            "rank",
                            "hosts",
                            "down",
                            "silent",
                            "slow",
                            "unobserved",
                            "state",
                            "top",
                            "parent",
                            "search",
                        ),
                        risk=RISK,
                        failures=pl.col("expected_failures").round_sig_figs(3),
                    )
                ),
            }
        )
    return maps


def group_tables(report: Report, top: int) -> list[GroupTable]:
    groupings = [one for one in report.groupings if one.domains["rank"].count() > 1]
    groupings.sort(key=lambda one: _ORDER.get(one.field.lower().rpartition("_")[2], len(_ORDER) + one.is_place))
    return [_table(one, _for_browsing(one, report, top).drop_nulls("rank")) for one in groupings[:_MAX_TABLES]]


def _table(grouping: Grouping, groups: pl.DataFrame) -> GroupTable:
    riskiest = groups.with_columns(risk="probability")
    if not grouping.is_place:
        # No job fills a lot, and the largest would always be first. A group of one risky host says nothing about the
        # group, unless most groups are that small.
        sizeable = groups.filter(pl.col("hosts") >= pl.median("hosts").floor().clip(upper_bound=_ENOUGH_HOSTS))
        riskiest = sizeable.with_columns(risk="mean_probability").sort("risk", "domain", descending=[True, False])
    return GroupTable(grouping, groups.height, riskiest.head(_MAX_ROWS).to_dicts())


def _for_browsing(grouping: Grouping, report: Report, top: int) -> pl.DataFrame:
    """Its domains, with how many of their hosts are in the `top`, their `parent`, and what finds their hosts.

    That is the domain's name, unless it is a path. Then `search` has the value of each level from its own up.
    A domain in which half of the hosts or more are not up has their commonest status as its `state`.
    """
    hosts, names = report.risks.hosts, {one.field: one.names for one in report.groupings}
    values = [hosts[METADATA_PREFIX + level] for level in (grouping.field, *grouping.wider)]
    members = hosts.select(
        "rank",
        "status",
        domain=grouping.names,
        parent=names[grouping.wider[0]] if grouping.wider else pl.lit(None, pl.String),
        search=pl.when(grouping.names != values[0]).then(pl.concat_list(one.alias("search") for one in values)),
    )
    is_broken = ~has_status(Status.UP)
    more = members.group_by("domain").agg(
        pl.first("parent", "search"),
        top=(pl.col("rank") <= top).sum(),
        state=pl.when(is_broken.mean() >= 0.5).then(pl.col("status").filter(is_broken).mode().min()),
    )
    return grouping.domains.join(more, on="domain", maintain_order="left")
