"""Each host's status, as of a history's time. A producer gives the `host`, `since` and `cause` of one status."""

from collections.abc import Callable
from itertools import groupby

import polars as pl

from hearank.core import DAY
from hearank.domain.faults import IS_FOLLOWED, NOT_BACK
from hearank.domain.liveness import ANSWERS
from hearank.domain.status import STATUS_COLUMNS, Status, unobserved_cause
from hearank.history.fleet import History
from hearank.history.incidents.merging import lazy_incidents
from hearank.history.incidents.outages import group_of
from hearank.history.observation.gaps import silent_in_logs, silent_in_sightings, unobserved_hosts
from hearank.history.status.drains import open_drains, unschedulable_hosts
from hearank.history.status.missing_gpus import lacking_hosts
from hearank.history.status.silence import gone_with_all_peers, silent_hosts
from hearank.history.status.slow import slow_hosts

_HOST_STATUSES = pl.Schema({"host": pl.String(), **STATUS_COLUMNS})
_LONGEST_CAUSE = 80


def _open_failures(history: History) -> pl.DataFrame:
    """Down since its incident began, of whatever in it is still open."""
    failures = history.failures
    standing = failures.filter("open").unique("host", keep="first")
    if standing.is_empty():
        return standing
    incidents = lazy_incidents(failures.filter(pl.col("host").is_in(standing["host"].implode())))
    began = incidents.filter(pl.col("end").is_null()).group_by("host").agg(since=pl.min("start")).collect()
    remedy = pl.when(_may_be_pulled(standing, history)).then(pl.lit("if it was pulled, run `hearank correct repair`"))
    cause = pl.concat_str(pl.coalesce("detail", "category"), remedy, separator="; ", ignore_nulls=True)
    return standing.join(began, on="host").select("host", "since", cause=cause)


def _may_be_pulled(standing: pl.DataFrame, history: History) -> pl.Expr:
    """Nothing tells a card that was taken out from one that is still lost, if its host came back without it."""
    old = standing.filter(IS_FOLLOWED, pl.col("start") < history.as_of - DAY, category="gpu_lost")
    if old.is_empty():
        return pl.lit(False)
    gone = old.join(history.missing_gpus.filter("open"), on=["host", "gpu"], how="semi")
    returns = history.absences.filter(pl.col("detail").ne_missing(ANSWERS)).select("host", back="end")
    gone = gone.join(returns, "host", "left").filter(
        (pl.col("signal") == NOT_BACK) | (pl.col("back") > pl.col("start"))
    )
    return pl.col("host").is_in(gone["host"].implode())


def _open_outages(history: History) -> pl.DataFrame:
    return history.outages.filter("open").select("host", since="start", cause="outage of " + group_of(pl.col("outage")))


def _silent_in_logs(history: History) -> pl.DataFrame:
    return silent_in_logs(history).select("host", "since", cause=pl.lit("its log lines stopped"))


def _silent_in_sightings(history: History) -> pl.DataFrame:
    return silent_in_sightings(history).with_columns(cause=pl.lit("its GPU metrics stopped"))


def _unobserved(history: History) -> pl.DataFrame:
    return unobserved_hosts(history).select("host", since="until", cause=unobserved_cause(pl.col("source")))


# Each may give a host several rows, hosts that are out of service, or an empty frame of any shape.
# A host is told of by the first run of one status that has it.
_PRODUCERS: tuple[tuple[Status, Callable[[History], pl.DataFrame]], ...] = (
    (Status.DOWN, _open_failures),
    (Status.DOWN, _open_outages),
    (Status.DOWN, open_drains),
    (Status.SILENT, silent_hosts),
    (Status.SILENT, gone_with_all_peers),
    (Status.SILENT, _silent_in_logs),
    (Status.SILENT, _silent_in_sightings),
    (Status.DOWN, unschedulable_hosts),  # a fault or a silence says more, and often causes it
    (Status.SILENT, lacking_hosts),  # an old loss of one GPU must not hide that of the whole host
    (Status.SLOW, slow_hosts),  # losing its source must not clear a host
    (Status.UNOBSERVED, _unobserved),
)


def host_statuses(history: History) -> pl.DataFrame:
    """`host` and `STATUS_COLUMNS` for each host in service that is not up, from the first cause of its status."""
    found = [
        rows.select("host", status=pl.lit(status.value), status_since="since", status_cause=_brief(pl.col("cause")))
        .cast(_HOST_STATUSES)
        .with_columns(run=run)
        for run, (_, alike) in enumerate(groupby(_PRODUCERS, key=lambda producer: producer[0]))
        for status, produce in alike
        if (rows := produce(history)).height
    ]
    if not found:
        return _HOST_STATUSES.to_frame()
    ordered = pl.concat(found).sort("run", "status_since", "status_cause", "host").drop("run")
    statuses = ordered.unique("host", keep="first", maintain_order=True)
    return statuses.join(history.serving.select("host"), on="host", how="semi", maintain_order="left")


def _brief(cause: pl.Expr) -> pl.Expr:
    """A ticket may run to pages."""
    line = cause.str.replace_all(r"[\s\p{Cc}]+", " ").str.strip_chars()
    return pl.when(line.str.len_chars() > _LONGEST_CAUSE).then(line.str.head(_LONGEST_CAUSE - 1) + "…").otherwise(line)
