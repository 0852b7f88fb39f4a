"""Where a list's risk sits: by rack, lot, model, or whatever else groups the hosts."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from hearank.domain.records import METADATA_PREFIX
from hearank.domain.risk_list import RiskList
from hearank.features.spec import choose_spec
from hearank.history.fleet import History

_MAX_FIELDS = 6
_MAX_ROWS = 6
_ORDER = {"rack": 0, "lot": 1, "model": 2}  # by a field's last word; other fields follow
_ENOUGH_HOSTS = 5


@dataclass(frozen=True)
class CohortTable:
    field: str
    groups: int
    rows: list[dict[str, Any]]  # `value`, `hosts`, `in_top` and mean `risk`; riskiest first


def cohort_tables(risks: RiskList, history: History, top: int) -> list[CohortTable]:
    fields = [name for name in choose_spec(history, ()).fields if METADATA_PREFIX + name in risks.hosts]
    fields.sort(key=lambda name: _ORDER.get(name.lower().rpartition("_")[2], len(_ORDER)))
    tables = [_table(risks.ranked, name, top) for name in fields]
    return [table for table in tables if table.groups > 1][:_MAX_FIELDS]


def _table(ranked: pl.DataFrame, field: str, top: int) -> CohortTable:
    groups = (
        ranked.group_by(ranked.get_column(METADATA_PREFIX + field).alias("value"))
        .agg(hosts=pl.len(), in_top=(pl.col("rank") <= top).sum(), risk=pl.mean("probability"))
        .drop_nulls("value")
    )
    # A group of one risky host says nothing about the group, unless most groups are that small.
    sizeable = groups.filter(pl.col("hosts") >= pl.median("hosts").floor().clip(upper_bound=_ENOUGH_HOSTS))
    riskiest = sizeable.sort("risk", "value", descending=[True, False]).head(_MAX_ROWS)
    return CohortTable(field, groups.height, riskiest.to_dicts())
