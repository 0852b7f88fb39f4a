"""One job: which host killed it, or what to do while it runs."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import polars as pl

from hearank.advice.placement.swaps import Swap
from hearank.advice.post_mortem import LIKELY, Event, events_on, repaired_since, split_of, to_avoid
from hearank.core import (
    DAY,
    LATEST,
    Diagnostic,
    Subject,
    format_time,
    now,
    some_of,
)
from hearank.core.diagnostics import collecting, report, warn
from hearank.core.results import rows_of
from hearank.domain.attempts import IS_KILLED
from hearank.domain.hostlist import expand_hostlist
from hearank.domain.status import Status, has_status
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.history.status.hosts import host_statuses
from hearank.model.blame.verdicts import Suspects
from hearank.queries.job.finding import DEATHS, RUNNING, find_job, job_on
from hearank.queries.job.fleet import IS_BARRED, STATUS_IN_WORDS, Fleet
from hearank.queries.job.running import advise
from hearank.queries.job.shapes import Attempt, Death, Job, Question, Suspect
from hearank.queries.naming import slurm_hostlist
from hearank.queries.risks import present
from hearank.queries.suspects import job_suspects
from hearank.settings import Settings
from hearank.settings.impact import JobProfile
from hearank.store import Store

__all__ = ["Job", "Question", "ask_job"]

# A job that hangs on a bad host ends so too, but most that do were sound.
MAY_HAVE_HUNG = "CANCELLED", "TIMEOUT", "REQUEUED", "OUT_OF_MEMORY"
_SUSPECTS = pl.Schema({"host": pl.String(), "why": pl.String(), "probability": pl.Float64(), "again": pl.Float64()})


def ask_job(
    store: Store, settings: Settings, profile: JobProfile, question: Question, history: History | None = None
) -> Job:
    """A caller who has the `history` as of the question spares its loading."""
    with collecting() as said:
        answer = _answer(store, settings, profile, question, history)
    return replace(answer, diagnostics=tuple(dict.fromkeys(said)))


def _answer(store: Store, settings: Settings, profile: JobProfile, question: Question, history: History | None) -> Job:
    asked, attempts = now(), _attempts(store, settings, question)
    ran = attempts.drop_nulls("hosts")
    last = (ran if ran.height else attempts).row(-1, named=True)
    as_of = _as_of(store, question, last["end"])
    fleet = Fleet(store, settings, history := history or load_history(store, settings, as_of))
    hosts = fleet.hosts_of(last)
    if question.hosts:
        fleet.require_any(question.hosts)

    dead, found = _death(fleet, ran)
    suspects = found.hosts.filter(pl.col("probability") > 0) if found else _SUSPECTS.to_frame()
    looked_at, theirs = (dead, fleet.hosts_of(dead)) if dead else (last, hosts)
    split = split_of(suspects, history)
    likely = set(to_avoid(suspects, split, len(theirs)))
    avoided = likely - repaired_since(history, dead["end"]) if dead and likely else likely
    statuses = host_statuses(history).filter(pl.col("host").is_in([*hosts, *theirs]))
    barred = statuses.filter(IS_BARRED)
    report(*_doubts(history, statuses, sorted({*hosts, *theirs}), looked_at["end"]))

    outlook, swaps = None, list[Swap]()
    if last["state"] == RUNNING or question.hosts:
        blamed = dict(suspects.filter(pl.col("host").is_in(list(avoided))).select("host", "why").rows())
        outlook, swaps = advise(fleet, profile, question, last, blamed)
    exclude = sorted({*avoided, *barred["host"], *(swap["host"] for swap in swaps)})
    given = expand_hostlist(f"{last['hosts'] or ''},{looked_at['hosts'] or ''}")
    hostlist = partial(slurm_hostlist, store, settings.fleet.aliases, history.serving, given=given)
    stale = outlook is not None and not (question.as_of or question.at) and as_of < asked
    if stale:
        message = f"The newest list has expired, so this is as of its time, {format_time(as_of)}."
        warn("list.stale", Subject("list"), message, "`hearank run` makes a newer one.")
    return Job(
        job=last["id"],
        state=last["state"],
        hosts=hosts,
        as_of=as_of,
        stale=stale,
        simulated=history.simulated,
        attempts=rows_of(attempts, Attempt),
        death=Death(rows_of(pl.DataFrame([dead]), Attempt)[0], found.no_host, found.why_no_host) if found else None,
        suspects=rows_of(suspects, Suspect),
        events=rows_of(events_on(history, theirs, looked_at["start"], looked_at["end"] or as_of), Event),
        split=split,
        exclude=exclude,
        hostlist=hostlist(exclude),
        split_hostlists=list(map(hostlist, split)),
        outlook=outlook,
        swaps=swaps,
        diagnostics=(),
        repaired=sorted(likely - set(exclude)),
        not_up=dict(barred.select("host", STATUS_IN_WORDS).rows()),
    )


def _attempts(store: Store, settings: Settings, question: Question) -> pl.DataFrame:
    if question.job:
        return find_job(store, settings, question.job, question.at, question.as_of)
    return job_on(store, question.hosts or (), question.at, question.as_of)


def _as_of(store: Store, question: Question, end: datetime | None) -> datetime:
    """Where the record has stopped, the question is of its last list's time, or of the day after the job."""
    if question.as_of:
        return question.as_of
    if end is None:
        return now() if question.job else present(store)
    # A job that Slurm says has ended did so in the past, whatever this machine's clock says.
    return max(min(now(), max(present(store), end + DAY)), end + timedelta(seconds=1))


def _death(fleet: Fleet, ran: pl.DataFrame) -> tuple[dict[str, Any], Suspects] | tuple[None, None]:
    """The last attempt that died, and its suspects. One that may have hung counts if a host very likely stopped it."""
    state, ended = pl.col("state"), ran.drop_nulls("end")
    surely = state.is_in(DEATHS) | IS_KILLED
    maybe = state.is_in(MAY_HAVE_HUNG) & state.is_last_distinct()
    for attempt in ended.filter(surely | maybe).reverse().iter_slices(1):
        risks = fleet.risks_before(attempt["start"][0] or attempt["end"][0])
        found = job_suspects(fleet.store, fleet.settings, fleet.history, attempt, risks)
        # A host that is only suspected does not outweigh a cause that the scheduler saw.
        is_suspected = found.hosts["again"].sum() > LIKELY and attempt["state"][0] != "OUT_OF_MEMORY"
        if attempt.filter(surely).height or not found.no_host or is_suspected:
            return attempt.row(0, named=True), found
    return None, None


def _doubts(history: History, statuses: pl.DataFrame, hosts: list[str], end: datetime | None) -> Iterator[Diagnostic]:
    """Why finding nothing on its hosts may mean nothing."""
    if unknown := sorted(set(hosts) - set(history.serving["host"])):
        message = f"Not in service, so only their jobs speak for them: {some_of(unknown)}."
        remedy = "Add them with `hearank import hosts`, or map their names in fleet.aliases."
        yield Diagnostic("job.unknown-hosts", "warning", Subject("hosts", *unknown), message, remedy)
    unseen = statuses.filter(has_status(Status.UNOBSERVED), pl.col("status_since").lt(end or LATEST).fill_null(True))
    # One that stopped long before is no longer relied on, or has left its hosts unobserved.
    if behind := sorted(name for name, read in history.read_until.items() if end and end - DAY < read < end):
        message = f"Not yet read up to the job's end: {some_of(behind)}."
        remedy = "Run `hearank refresh`, and ask again."
        yield Diagnostic("job.unread", "warning", Subject("source", *behind), message, remedy)
    elif names := unseen["host"].sort().to_list():
        message = f"Not observed lately, so their failures may be missing: {some_of(names, 3)}."
        yield Diagnostic("job.unobserved", "warning", Subject("hosts", *names), message)
