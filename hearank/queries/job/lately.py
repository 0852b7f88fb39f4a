"""The jobs that died lately, and what can be said of them without working out each one's suspects."""

import polars as pl

from hearank.core import DAY
from hearank.domain.attempts import IS_KILLED, with_each_host
from hearank.domain.risk_list import RiskList
from hearank.history.events.killed_jobs import is_explained
from hearank.history.fleet import History
from hearank.model.blame.listed import SUSPICION
from hearank.queries.job.finding import DEATHS
from hearank.queries.job.fleet import Fleet
from hearank.report.content import LateJobs
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.attempts import read_running

_DAYS = 7
_MOST_LOOKED_AT, _MOST_LISTED = 2000, 20
_HOST = pl.col("host")


def late_jobs(store: Store, settings: Settings, history: History, risks: RiskList) -> LateJobs:
    """Most jobs die of their own faults, so where not all can be listed, those with a sign of a host's are."""
    ended = read_running(store, history.as_of - _DAYS * DAY, history.as_of).filter(pl.col("end") <= history.as_of)
    died, suspected = ended.filter(pl.col("state").is_in(DEATHS) | IS_KILLED), _suspected(risks)
    newest = died.with_columns(killed=IS_KILLED).top_k(_MOST_LOOKED_AT, by=["killed", "end", "job"])
    deaths = _with_leads(Fleet(store, settings, history), newest, suspected) if newest.height else newest
    return LateJobs(_DAYS, ended.height, died.height, deaths, suspected)


def _suspected(risks: RiskList) -> pl.DataFrame:
    hosts = risks.ranked.filter(pl.col(SUSPICION) > 0 if SUSPICION in risks.hosts else False)
    return hosts.select("host", "rank", why=pl.col("reason").str.split("; ").list.first())


def _with_leads(fleet: Fleet, died: pl.DataFrame, suspected: pl.DataFrame) -> pl.DataFrame:
    runs = with_each_host(died.with_row_index("attempt"))
    meant = fleet.named(pl.concat([runs["host"], runs["failed_host"]]).drop_nulls().unique().to_list())
    runs = runs.with_columns(pl.col("host", "failed_host").replace(meant))
    runs = runs.with_columns(struck=is_explained(runs, fleet.history))
    deaths = runs.group_by("attempt").agg(
        pl.first("job", "end", "state", "size", "killed", "failed_host"),
        struck=_HOST.filter("struck"),
        suspected=_HOST.filter(_HOST.is_in(suspected["host"].implode())),
    )
    named = pl.col("failed_host")
    deaths = deaths.with_columns(struck=pl.when(named.is_null()).then("struck").otherwise(pl.concat_list(named)))
    has_lead = pl.col("killed") | (pl.col("struck").list.len() + pl.col("suspected").list.len() > 0)
    listed = deaths.top_k(_MOST_LISTED, by=[has_lead, pl.col("size") > 1, "end", "job"])
    return listed.sort("end", "job", descending=True).drop("attempt", "killed", "failed_host")
