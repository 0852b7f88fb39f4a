"""The data behind the table of hosts and each host's view: columns of plain values, which keep the file small."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from hearank.domain.changes import Changes, previous_ranks
from hearank.domain.records import METADATA_PREFIX, TIME, metadata_columns
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.history.merging import merge_incidents
from hearank.settings import Settings

_INCIDENTS_OF_TOP_HOST, _INCIDENTS_OF_OTHER_HOST = 20, 5
_MAX_DETAIL = 120
_MAX_FIELDS = 24
_RISK = (pl.col("probability") * 1e6).round().clip(lower_bound=1).cast(pl.Int64)


def host_data(
    risks: RiskList,
    previous: RiskList | None,
    earlier: Iterable[RiskList],
    history: History,
    changes: Changes | None,
    settings: Settings,
) -> dict[str, Any]:
    """The riskiest hosts and those that are down, in the list's order. Times are seconds, and risks millionths."""
    most, percent = settings.report.max_hosts, settings.lists.percent
    hosts = pl.concat([risks.ranked.head(most), risks.down.head(most)]).with_columns(pl.col(TIME).dt.epoch("s"))
    hosts = _attach(hosts, previous_ranks(previous or risks))
    top = risks.top(percent).height
    return {
        "ranked": risks.ranked.height,
        "leftOut": risks.hosts.height - hosts.height,
        "top": top,
        "horizon": risks.horizon_days,
        "fleetRisk": risks.hosts.select(pl.mean("probability") * 1e6).item(),
        "entered": changes.entered["host"].to_list() if changes else [],
        "host": hosts["host"].to_list(),
        "rank": hosts["rank"].to_list(),
        "previousRank": hosts["previous_rank"].to_list() if previous else None,
        "count": hosts["incidents"].to_list(),
        "downSince": _sparse(hosts["down_since"]),
        "silentSince": _sparse(hosts["unobserved_since"]),
        "silentSource": _coded(hosts["unobserved_source"]),
        "reason": _coded(hosts["reason"]),
        "metadata": [
            {"name": name.removeprefix(METADATA_PREFIX), **_coded(hosts.get_column(name))}
            for name in metadata_columns(hosts)[:_MAX_FIELDS]
        ],
        "incidents": _incidents(hosts, history, top),
        "trend": [
            *(_trend_point(hosts, past, percent) for past in earlier if past.horizon_days == risks.horizon_days),
            _trend_point(hosts, risks, percent),
        ],
    }


def _attach(hosts: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    return hosts.join(more, on="host", how="left", maintain_order="left")


def _sparse(column: pl.Series) -> dict[int, Any]:
    return {row: value for row, value in enumerate(column) if value is not None}


def _coded(column: pl.Series) -> dict[str, Any]:
    """Each distinct text once, and for each row its place among them."""
    values = column.fill_null("").unique().sort()
    return {"values": values.to_list(), "codes": values.search_sorted(column.fill_null("")).to_list()}


def _trend_point(hosts: pl.DataFrame, risks: RiskList, percent: float) -> dict[str, Any]:
    """`edge` is the risk that it took to be in the top."""
    return {
        "time": int(risks.as_of.timestamp()),
        "edge": risks.top(percent).select(_RISK.min()).item(),
        "risk": _attach(hosts.select("host"), risks.hosts.select("host", risk=_RISK))["risk"].to_list(),
    }


def _incidents(hosts: pl.DataFrame, history: History, top: int) -> dict[str, Any]:
    """Each host's newest incidents, newest first. `host` is the host's row, and `seconds` is null while one is open."""
    xids = pl.col("xids").list.eval(pl.format("Xid {}", pl.element())).list.join(", ").replace("", None)
    kept = pl.when(pl.col("rank") > top).then(_INCIDENTS_OF_OTHER_HOST).otherwise(_INCIDENTS_OF_TOP_HOST)
    incidents = (
        merge_incidents(history.failures.filter(pl.col("host").is_in(hosts["host"].implode())))
        .join(hosts.select("host", "rank").with_row_index("row"), on="host")
        .sort("row", "start", descending=[False, True])
        .filter(pl.int_range(pl.len()).over("row") < kept)
        .with_columns(detail=pl.concat_str(xids, "detail", separator=": ", ignore_nulls=True).str.head(_MAX_DETAIL))
    )
    return {
        "host": incidents["row"].to_list(),
        "start": incidents["start"].dt.epoch("s").to_list(),
        "seconds": (incidents["end"] - incidents["start"]).dt.total_seconds().to_list(),
        "category": _coded(incidents["category"]),
        "detail": _coded(incidents["detail"]),
    }
