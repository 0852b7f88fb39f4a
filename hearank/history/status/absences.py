"""Each time that a server lost a host, with what that host's own evidence says of why."""

from datetime import datetime, timedelta

import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain import liveness
from hearank.domain.records import TIME
from hearank.history.incidents.merging import IS_TICKET, OVER_AT

ABSENCES = pl.Schema(
    {
        "host": pl.String(),
        "server": pl.String(),
        "start": TIME,  # its last sample
        "known": TIME,  # when the next was overdue
        "end": TIME,  # its first sample afterwards; null until then
        "detail": pl.String(),  # what node-exporter did meanwhile
        "busy": pl.Boolean(),  # null if its load is not known
        "planned": pl.String(),  # what was done first: `cordoned`, `drained`, `scaled in` or `powered down`
        "rebooted": TIME,  # when it was seen to have booted meanwhile
        "mends": pl.Boolean(),  # it had a fault, and had not been rebooted since
        "not_ready": TIME,  # from when Kubernetes called it so
        "ready": TIME,  # and until when
    }
)
IS_LET_GO = pl.col("planned").is_in(["scaled in", "powered down"]).fill_null(False)
_LEARNED_LATER = "end", "rebooted", "not_ready", "ready"

_BUSY = 0.02  # any work at all. A host that is rebooted or turned off for being idle has none
# A host runs on for up to a scrape after its last sample, and a cordon shows only at its own exporter's next.
_RUNS_ON, _SHOWS_LATE = timedelta(seconds=45), timedelta(seconds=30)
# Where no host at all was heard for longer, a host's last load says nothing of what it did when it went down.
_LOAD_HOLDS = timedelta(minutes=10)
_CLOCKS_DIFFER = timedelta(seconds=30)
# A host that had been running for longer before anyone saw it was unwatched, and nothing dates its going down.
_SEEN_SOON = HOUR
# A fault that came later than this before the silence brought the host down itself.
_SAME_EVENT = timedelta(minutes=10)
_TAINT = pl.when(signal=liveness.TAINT).then("detail").otherwise(pl.lit(""))
# What autoscalers and clouds put on a node that they are about to take away.
IS_SCALE_IN = _TAINT.str.contains("(?i)delet|disrupt|terminat|preempt|rebalanc|spot-itn")
_IS_CORDON = (pl.col("signal") == liveness.CORDON) | _TAINT.str.contains(
    "(?i)unschedulable|cordon|drain|quarantine|mainten|repair|reboot|upgrad"
)
_START, _END = pl.col("start"), pl.col("end")


def derive_absences(changes: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """`events` have their `verdict`."""
    if liveness.SILENT not in changes["signal"]:
        return ABSENCES.to_frame()
    silences = liveness.spells(changes.filter(pl.col("signal").is_in([liveness.SILENT, liveness.HEARD])))
    events = events.filter(pl.col("host").is_in(silences["host"].implode()))
    marks = liveness.marks(changes).with_columns(start=pl.col("known") - _SHOWS_LATE, open=_END.is_null())
    slurm, is_idle = events.filter(source="slurm"), pl.col("signal") == "slurm_idle"
    is_stale = pl.col("detail").eq_missing(liveness.TOGETHER) & (pl.col("known") - _START > _LOAD_HOLDS)
    silences = silences.sort("start", "host", "server").with_columns(pl.when(~is_stale).then(pl.col("busy") >= _BUSY))
    planned = pl.coalesce(
        pl.when(_came_first(silences, marks.filter(IS_SCALE_IN))).then(pl.lit("scaled in")),
        pl.when(_came_first(silences, marks.filter(_IS_CORDON))).then(pl.lit("cordoned")),
        pl.when(_came_first(silences, slurm.filter(~is_idle))).then(pl.lit("drained")),
        pl.when(_came_first(silences, slurm.filter(is_idle)), ~pl.col("busy")).then(pl.lit("powered down")),
    )
    boots = liveness.boots(changes)
    silences = _with_readiness(_with_reboots(silences.with_columns(planned=planned), boots), marks)
    return silences.with_columns(mends=_mends(silences, events, boots)).select(list(ABSENCES)).cast(ABSENCES)


def absences_until(absences: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    if absences.is_empty():
        return absences
    return absences.filter(pl.col("known") < as_of).with_columns(
        pl.when(pl.col(name) < as_of).then(name) for name in _LEARNED_LATER
    )


def _came_first(silences: pl.DataFrame, marks: pl.DataFrame) -> pl.Expr:
    """Whether one of the host's marks stood when each silence began."""
    if marks.is_empty():
        return pl.lit(False)
    reach = marks.sort("host", "start").select("host", time=_START - _RUNS_ON, until=OVER_AT.cum_max().over("host"))
    return pl.lit(_latest(silences, reach).select((pl.col("until") >= _START).fill_null(False)).to_series())


def _latest(silences: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """For each silence, its host's last row with a `time` up to its start."""
    return silences.select("host", "start").join_asof(
        rows.sort("time", maintain_order=True), left_on="start", right_on="time", by="host", check_sortedness=False
    )


def _with_reboots(silences: pl.DataFrame, boots: pl.DataFrame) -> pl.DataFrame:
    booted, same = pl.col("booted"), ["host", "server"]
    fresh = boots.filter(pl.col("known") - booted <= _SEEN_SOON).select(
        "host", "booted", rebooted="known", at=booted + _CLOCKS_DIFFER
    )
    within = (
        fresh.join(silences.select(same).unique(), on="host")
        .sort("at")
        .join_asof(
            silences.select(*same, "start", "end"), left_on="at", right_on="start", by=same, check_sortedness=False
        )
        .filter(pl.col("rebooted") > _START, (booted <= _END + _CLOCKS_DIFFER).fill_null(True))
        .group_by(*same, "start")
        .agg(pl.min("rebooted"))
    )
    return silences.join(within, on=[*same, "start"], how="left", maintain_order="left")


def _with_readiness(silences: pl.DataFrame, marks: pl.DataFrame) -> pl.DataFrame:
    is_not_ready = (pl.col("signal") == liveness.CONDITION) & pl.col("detail").str.starts_with("Ready=")
    spans = marks.filter(is_not_ready).select("host", not_ready="known", ready="end").sort("not_ready", "ready")
    return (
        silences.with_columns(near=_START - _SAME_EVENT)
        .join_asof(spans, left_on="near", right_on="not_ready", by="host", strategy="forward", check_sortedness=False)
        .with_columns(
            pl.when((pl.col("not_ready") < _END).fill_null(True)).then(name) for name in ("not_ready", "ready")
        )
    )


def _mends(silences: pl.DataFrame, events: pl.DataFrame, boots: pl.DataFrame) -> pl.Series:
    """A lost GPU's load freezes, so the reboot that brings it back looks like a busy host's crash."""
    # A ticket may have only a date, and a killed job says nothing of what is left broken.
    faults = events.filter(~IS_TICKET, pl.col("source") != "jobs", verdict="failure")
    if faults.is_empty():
        return pl.repeat(False, silences.height, eager=True)
    fault = _latest(
        silences, faults.select("host", time=_START + _SAME_EVENT, began="start", over=OVER_AT).sort("over")
    )
    boot = _latest(silences, boots.select("host", "booted", time="known"))["booted"]
    return fault.select(
        ((pl.col("over") + DAY >= _START) & (pl.col("began") > boot).fill_null(True)).fill_null(False)
    ).to_series()
