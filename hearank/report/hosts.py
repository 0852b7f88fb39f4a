"""The data behind the table of hosts."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from hearank.domain.changes import Changes, previous_ranks
from hearank.domain.records import METADATA_PREFIX, TIME, metadata_columns
from hearank.domain.risk_list import RiskList
from hearank.history.events.corrections import range_covering
from hearank.history.incidents.merging import lazy_incidents
from hearank.report.columns import RISK, coded, sparse
from hearank.report.content import Report
from hearank.settings import Settings

_MAX_FIELDS = 24


def shown_hosts(report: Report, settings: Settings, named: Iterable[str | None]) -> pl.DataFrame:
    """In the list's order: the riskiest of each status, and any that are pinned or `named`."""
    risks, most = report.risks, settings.report.max_hosts
    is_early = pl.int_range(pl.len()).over("status") < most
    hosts = risks.hosts.with_columns(slurm_name=pl.Series(report.slurm_names, dtype=pl.String))
    return hosts.filter(is_early | pl.col("host").is_in([*report.overrides, *named]))


def lacking_failures(report: Report) -> pl.DataFrame:
    """Each `host` with incidents that the list does not count, and how many it is `lacking`.

    They came after its time, or before it and were recorded late.
    """
    risks, start = report.risks, pl.col("start")
    incidents = lazy_incidents(report.history.failures).select("host", "start").collect()
    own = incidents.join(risks.hosts.select("host", "incidents", "last_failure"), on="host")
    is_earlier = start < risks.as_of
    # The count alone would miss one that came as another was dismissed.
    newer = (is_earlier & (start > pl.col("last_failure"))).sum()
    late = pl.max_horizontal(is_earlier.sum().cast(pl.Int64) - pl.first("incidents"), newer)
    has_news = risks.position not in (None, report.history.position)
    return own.group_by("host").agg(lacking=(~is_earlier).sum() + late * int(has_news)).filter(pl.col("lacking") > 0)


def host_data(
    report: Report, shown: pl.DataFrame, lacking: pl.DataFrame, changes: Changes | None, percent: float
) -> dict[str, Any]:
    risks, previous = report.risks, report.previous
    hosts = _attach(shown.with_columns(pl.col(TIME).dt.epoch("s")), previous_ranks(previous or risks))
    late = report.corrections.filter(pl.col("recorded") >= risks.created, kind="dismissal")
    in_ranges = report.history.dismissed.filter(range_covering(late).is_not_null())
    dismissed = pl.concat([late["host"].drop_nulls(), in_ranges["host"].unique().sort()])
    # The map and the groups search by their fields, so those go first.
    grouped = (METADATA_PREFIX + field for field in (*risks.topology, *(one.field for one in report.groupings)))
    fields = list(dict.fromkeys([*grouped, *metadata_columns(hosts)]))
    return {
        "ranked": risks.ranked.height,
        "leftOut": risks.hosts.height - hosts.height,
        "top": risks.top(percent).height,
        "horizon": risks.horizon_days,
        "fleetRisk": risks.hosts.select(pl.mean("probability") * 1e6).item(),
        "entered": changes.entered["host"].to_list() if changes else [],
        "host": hosts["host"].to_list(),
        "slurmName": sparse(
            hosts.select(pl.when(pl.col("slurm_name") != pl.col("host")).then("slurm_name")).to_series()
        ),
        "rank": hosts["rank"].to_list(),
        "previousRank": hosts["previous_rank"].to_list() if previous else None,
        "count": hosts["incidents"].to_list(),
        "lacking": sparse(_attach(hosts.select("host"), lacking)["lacking"]),
        "dismissedSince": dismissed.to_list(),
        "status": coded(hosts["status"]),
        "statusSince": sparse(hosts["status_since"]),
        "statusCause": coded(hosts["status_cause"]),
        "probationUntil": sparse(hosts["probation_until"]),
        "reason": coded(hosts["reason"]),
        "pins": [vars(pin) | {"expires": int(pin.expires.timestamp())} for pin in report.overrides.values()],
        "metadata": [
            {"name": name.removeprefix(METADATA_PREFIX), **coded(hosts.get_column(name))}
            for name in fields[:_MAX_FIELDS]
        ],
        "trend": [
            *(_trend_point(hosts, past, percent) for past in report.earlier if past.horizon_days == risks.horizon_days),
            _trend_point(hosts, risks, percent, RISK),
        ],
    }


def _attach(hosts: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    return hosts.join(more, on="host", how="left", maintain_order="left")


def _trend_point(hosts: pl.DataFrame, risks: RiskList, percent: float, risk: pl.Expr | None = None) -> dict[str, Any]:
    """`edge` is the risk that it took to be in the top. Earlier risks are only drawn, so three digits will do."""
    risk = RISK.round_sig_figs(3) if risk is None else risk
    return {
        "time": int(risks.as_of.timestamp()),
        "edge": risks.top(percent).select(risk.min()).item(),
        "risk": _attach(hosts.select("host"), risks.hosts.select("host", risk=risk))["risk"].to_list(),
    }
