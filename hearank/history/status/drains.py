"""The hosts that are kept from work with no failure: by an open drain or ticket, or by Kubernetes."""

from datetime import timedelta

import polars as pl

from hearank.domain.records import METADATA_PREFIX
from hearank.history.fleet import History
from hearank.history.status.cordons import NOT_READY

_GRACE = timedelta(minutes=5)  # every reboot makes a node NotReady. Kubernetes waits as long before it evicts
_NEARLY_ALL = 0.8
_CLUSTER = METADATA_PREFIX + "cluster"


def open_drains(history: History) -> pl.DataFrame:
    kind = pl.when(source="slurm").then(pl.lit("drained")).otherwise(pl.lit("open ticket"))
    cause = pl.concat_str(kind, "detail", separator=": ", ignore_nulls=True)
    return history.drains.filter("open").select("host", since="start", cause=cause)


def unschedulable_hosts(history: History) -> pl.DataFrame:
    standing = history.unschedulable.filter(pl.col("end").is_null()).select("host", "cause", since="start")
    if (not_ready := standing.filter(cause=NOT_READY)).is_empty():
        return standing
    lasting = _their_own(not_ready, history).filter(pl.col("since") <= history.as_of - _GRACE)
    return pl.concat([standing.filter(pl.col("cause") != NOT_READY), lasting])


def _their_own(not_ready: pl.DataFrame, history: History) -> pl.DataFrame:
    """Of the hosts that still report. Where nearly all are NotReady, the control plane is at fault, but for those
    that were so well before the rest."""
    absent = history.absences.filter(pl.col("end").is_null())
    if (not_ready := not_ready.join(absent, on="host", how="anti")).is_empty():
        return not_ready
    peers, cluster, since = history.last_monitored.join(absent, on="host", how="anti"), ["source"], pl.col("since")
    if _CLUSTER in history.service_intervals:
        peers, cluster = peers.join(history.serving.select("host", _CLUSTER), on="host"), ["source", _CLUSTER]
    own = not_ready.join(peers.with_columns(peers=pl.len().over(cluster)), on="host")
    are_few = pl.len().over(cluster) < _NEARLY_ALL * pl.col("peers")
    return own.filter(are_few | (since < since.median().over(cluster) - _GRACE)).select(not_ready.columns)
