"""The data behind the map of the fleet: a tile for each rack, switch or other domain."""

from typing import Any

import polars as pl

from hearank.domain.records import METADATA_PREFIX
from hearank.domain.risk_list import RiskList
from hearank.report.columns import RISK, as_columns

MAX_TILES = 2000


def map_data(risks: RiskList, rack_field: str, top: int) -> list[dict[str, Any]]:
    """For each level that divides the fleet. Its tiles are grouped by their `parent`, the next wider domain."""
    wider = dict(zip(risks.topology, [*risks.topology[1:], None], strict=False))
    levels = [level for level in dict.fromkeys([*risks.topology, rack_field]) if METADATA_PREFIX + level in risks.hosts]
    maps = [_level(risks.hosts, level, wider.get(level), top) for level in levels]
    return [one for one in maps if one["domains"] > 1]


def _level(hosts: pl.DataFrame, level: str, wider: str | None, top: int) -> dict[str, Any]:
    parent = hosts.get_column(METADATA_PREFIX + wider) if wider else pl.lit(None, pl.String)
    tiles = (
        hosts.with_columns(name=hosts.get_column(METADATA_PREFIX + level), parent=parent)
        .drop_nulls("name")
        .group_by("name", "parent")
        .agg(
            pl.mean("probability"), hosts=pl.len(), top=(pl.col("rank") <= top).sum(), down=pl.col("rank").null_count()
        )
        .select(pl.exclude("probability"), risk=RISK)
        .sort("risk", "name", "parent", descending=True)
    )
    counts = {"domains": tiles.height, "unplaced": hosts.get_column(METADATA_PREFIX + level).null_count()}
    return {"level": level, "wider": wider, **counts, "tiles": as_columns(tiles.head(MAX_TILES))}
