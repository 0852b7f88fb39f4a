"""Finding a job by its id: in the store, and from the scheduler, which also knows what runs and what has just ended."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

import polars as pl

from hearank.core import DAY, LATEST, SourceError, Subject, UnknownNameError, count_of, format_time, now, some_of, warn
from hearank.core.diagnostics import Diagnostic, report
from hearank.domain.attempts import ATTEMPTS, POD_GONE, hosts_of
from hearank.domain.hostlist import fold_hostlist
from hearank.domain.records import TIME, conform
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.attempts import read_job, read_running
from hearank.store.pod_jobs import read_pod_job, with_ids_hashed

RUNNING = "RUNNING"
DEATHS = "FAILED", "NODE_FAIL", "BOOT_FAIL", POD_GONE
_STEP = re.compile(r"([0-9]+(?:[_+][0-9]+)?)\.\w+")  # as srun's errors name a job
_POD_JOB = re.compile(r"([a-z0-9-]+/|(?=.*[a-z]))[a-z0-9.-]+")  # with or without its namespace
_REQUEUED_WITHIN = 30 * DAY  # an older attempt is another job's, since ids come round again
_TOLD_WITHIN = timedelta(minutes=30)  # how well a person knows when a job died
_START, _END, _STATE = pl.col("start"), pl.col("end"), pl.col("state")
_Answer = TypeVar("_Answer")


def find_job(store: Store, settings: Settings, typed: str, at: datetime | None, as_of: datetime | None) -> pl.DataFrame:
    """One job's `ATTEMPTS` that had begun by `at`, oldest first, each with its `id` and its `deadline`.

    One that runs has no `end`. One that waits, or never ran, comes last and has no `start`.
    """
    rows = _named(read_job(store, job := typed.strip()))
    if rows.is_empty() and (step := _STEP.fullmatch(job)):
        rows = _named(read_job(store, job := step[1]))
    if rows.is_empty() and _POD_JOB.fullmatch(job):
        rows = _named(read_pod_job(store, job)).with_columns(id=pl.lit(job))
    if as_of:
        over = as_of >= _END
        rows = rows.filter(as_of > _START).with_columns(
            pl.when(over).then(pl.col("end", "failed_host")),
            state=pl.when(over).then(_STATE).otherwise(pl.lit(RUNNING)),
        )
    else:
        for told in (*_ask_slurm(settings, job, is_stored=not rows.is_empty()), *_ask_for_pods(store, settings, job)):
            rows = _merged(rows, told)
    if _POD_JOB.fullmatch(job) and rows["job"].n_unique() > 1 and rows["job"].str.contains("@").all():
        raise UnknownNameError(f"Several namespaces have a job {job!r}. Give it as NAMESPACE/{job}.")
    rows = rows.filter(at >= _START) if at else rows
    if rows.is_empty():
        raise _unknown(settings, job, at or as_of)
    return _one_job(rows.sort("start", "id", "hosts", nulls_last=True), job)


def job_on(store: Store, hosts: Sequence[str], died: datetime | None, as_of: datetime | None) -> pl.DataFrame:
    """As `find_job` gives it, the one attempt of a job that is known only by its hosts.

    If it is on record after all, the record is used, or its death would count as two.
    """
    told = pl.DataFrame([{"hosts": fold_hostlist(hosts), "end": died, "state": "FAILED" if died else RUNNING}])
    if died:
        latest = min(died + _TOLD_WITHIN, as_of or LATEST)
        near = read_running(store, died - _TOLD_WITHIN, latest).filter(latest >= _END, _STATE != "COMPLETED")
        names = hosts_of(near["hosts"]).group_by("row").agg(_short(pl.col("host")).sort())
        same = names.filter(pl.col("host") == pl.select(_short(pl.lit(pl.Series(hosts))).sort()).to_series().to_list())
        if same.height:
            told = near[same["row"]].bottom_k(1, by=(_END - died).abs())
            told = told.with_columns(state=pl.when(_STATE.is_in(DEATHS)).then(_STATE).otherwise(pl.lit("FAILED")))
    return conform(told, {**ATTEMPTS, "id": pl.String(), "deadline": TIME})


def held_names(store: Store, settings: Settings, as_of: datetime | None) -> list[str] | None:
    """Of the hosts that jobs hold, as their scheduler spells them. None if nothing tells."""
    if as_of:
        return hosts_of(read_running(store, as_of, as_of)["hosts"].unique())["host"].to_list() or None
    asks: list[Callable[[], list[str] | None]] = []
    if settings.sacct.clusters:
        from hearank.sources.slurm.asking import busy_nodes

        asks.append(partial(busy_nodes, settings))
    if settings.prometheus.configured:
        from hearank.sources.prometheus.jobs.reading import busy_hosts
        from hearank.sources.registry import impatient

        asks += [partial(busy_hosts, server, now()) for server in impatient(settings).servers()]
    told = [names for ask in asks if (names := _or_none(ask)) is not None]
    return [name for names in told for name in names] if told else None


def _ask_slurm(settings: Settings, job: str, *, is_stored: bool) -> Iterator[pl.DataFrame]:
    if not settings.sacct.clusters:
        return
    from hearank.sources.slurm.asking import ask_for_job  # the readers of tables are slow to import

    ask = partial(ask_for_job, settings, job, now())
    if (told := _or_none(ask) if is_stored else ask()) is not None:
        yield told


def _ask_for_pods(store: Store, settings: Settings, job: str) -> Iterator[pl.DataFrame]:
    if not (settings.prometheus.configured and _POD_JOB.fullmatch(job)):
        return
    from hearank.sources.prometheus.jobs import reading  # its client is slow to import
    from hearank.sources.registry import impatient

    for server in impatient(settings).servers():
        found = _or_none(partial(reading.find_job, server, job, now()))
        if found is not None and found.height:
            with store.reading(needs_format=7) as connection:
                stored = with_ids_hashed(connection, found)
            yield _named(stored).with_columns(id=pl.lit(job))


def _or_none(ask: Callable[[], _Answer]) -> _Answer | None:
    try:
        return ask()
    except SourceError as error:
        warn("job.scheduler-silent", Subject("scheduler"), "This goes by the store alone.", str(error))
        return None


def _short(name: pl.Expr) -> pl.Expr:
    return name.str.to_lowercase().str.replace(r"\.[a-z].*", "")


def _named(attempts: pl.DataFrame) -> pl.DataFrame:
    return attempts.with_columns(id="job", deadline=pl.lit(None, TIME))


def _merged(stored: pl.DataFrame, told: pl.DataFrame) -> pl.DataFrame:
    """The store has the last word on an attempt that it has, since an import may have corrected it."""
    stored = stored.update(told.select("job", "start", "id"), on=["job", "start"])
    both = pl.concat([told, stored], how="diagonal").group_by("id", "start", "hosts", maintain_order=True)
    return both.agg(pl.all().last(ignore_nulls=True))


def _one_job(rows: pl.DataFrame, typed: str) -> pl.DataFrame:
    """Of an array's tasks, the last to die, or else one that runs. Of namesakes in several clusters, the newest."""
    is_task = (pl.col("id") != typed) & (pl.col("id").n_unique() > 1)
    by_interest = is_task & _STATE.is_in(DEATHS), is_task & (_STATE == RUNNING), "start"
    chosen = rows.sort(*by_interest, maintain_order=True).row(-1, named=True)
    is_near = (pl.lit(chosen["start"], TIME) - _START < _REQUEUED_WITHIN).fill_null(True)
    is_there = (pl.col("cluster") == pl.lit(chosen["cluster"], pl.String)).fill_null(True)
    is_own = (pl.col("id") == chosen["id"]) & is_near & is_there
    if (others := rows.filter(~is_own)).height:
        died = others.filter(_STATE.is_in(DEATHS))["id"].unique().sort().to_list()
        message = f"This is job {chosen['id']}. The id {typed} also has {count_of(others.height, 'other run')}"
        message += f", of which these died: {some_of(died)}." if died else "."
        report(Diagnostic("job.several", "info", Subject("input"), message, "Give a task's id, or a time with --at."))
    return rows.filter(is_own)


def _unknown(settings: Settings, job: str, by: datetime | None) -> UnknownNameError:
    if by:
        remedy = f" that had begun by {format_time(by)}. Give a later time, or none."
    elif "/" in job:
        remedy = ". Check its namespace and name, and what `hearank doctor` says of Kubernetes jobs."
    elif settings.sacct.clusters:
        remedy = ", and nor has Slurm. Check the id, and `clusters` under [sacct]."
    else:
        remedy = (
            ". Name its cluster under [sacct], so that Slurm is asked. "
            "If it has ended, `hearank import jobs` adds it too, but that skips jobs that still run."
        )
        if re.fullmatch(r"[0-9]+[_+][0-9]+", job):
            remedy += f" An export without JobID has it under the number that `sacct -j {job} -o JobIDRaw` gives."
    return UnknownNameError(
        f"The store has no job {job[:255]!r}{remedy} With no record of it, give --hosts LIST, and --at TIME if it died."
    )
