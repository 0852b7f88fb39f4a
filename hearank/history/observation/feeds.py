"""Whether each source still feeds the store. Lists go on being made when none does, and would otherwise look fresh.

This is the one rule, for lists, `doctor`, the page and the API. It runs in every refresh, so it looks only at when each
host was last observed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

import polars as pl

from hearank.core import LATEST, Diagnostic, Subject, count_of, floor_hour, format_duration, format_time, some_of
from hearank.core.display import Displayed
from hearank.domain.monitoring import Down
from hearank.domain.observation import FILES, UNNAMED_SOURCE, UNOBSERVED_AFTER
from hearank.domain.records import FROM_METRICS
from hearank.domain.status import HOW_TO_RETIRE, Status, has_status, is_planned, lacks_only_gpus
from hearank.history.fleet import History
from hearank.history.observation.gaps import last_observed
from hearank.history.status.absences import IS_LET_GO
from hearank.history.status.cordons import deleted_hosts
from hearank.history.status.hosts import host_statuses
from hearank.settings.logs import LogSourceSettings

# Files that state no span cannot tell a quiet fleet from an export that has stopped.
_FILES_QUIET_FOR = timedelta(days=7)
_MOST_LOST = 0.1
_IS_PLANNED = is_planned(pl.col("status_cause"))
_RETIRED_LATELY = timedelta(days=7)

State = Literal["ok", "down", "behind", "silent", "partial", "unused"]


@dataclass(frozen=True)
class Feed:
    source: Annotated[str, "Its name."]
    state: Annotated[
        State,
        "`down`: its last pull failed. `behind`: not read lately. `silent`: it has nothing new. "
        "`partial`: it has lost many hosts. `unused`: it is not configured, and observes no host.",
    ]
    since: Annotated[datetime | None, "When its trouble began."]
    problem: Annotated[str | None, "What is wrong, and the remedy."]
    read_until: Annotated[datetime | None, "How far it was read. For files, the end of the last span that was stated."]
    newest_data: Annotated[datetime | None, "The newest thing that it gave."]
    hosts: Annotated[int, "How many it was the last to observe."]
    unobserved_hosts: Annotated[int, "How many of those have the status `unobserved`."]
    silent_hosts: Annotated[int, "How many have the status `silent`: they stopped, while it hears others."] = 0


@dataclass(frozen=True)
class Sources(Displayed):
    as_of: Annotated[datetime, "The time that this describes."]
    simulated: Annotated[bool, "Whether the data is simulated."]
    sources: Annotated[list[Feed], "Each that is configured, or has been read."]
    unobserved_hosts: Annotated[int, "As a list of this time marks them: those of each source, and those of none."]
    diagnostics: Annotated[tuple[Diagnostic, ...], "What is wrong with each, as a list of this time says it."]

    _rows = "sources"


class Standing(NamedTuple):
    """What the store and the settings say of a source."""

    name: str
    read_until: datetime | None
    newest_data: datetime | None
    configured: bool = False
    log: LogSourceSettings | None = None  # None for a source that sees hosts
    down: Down | None = None


class _Verdict(NamedTuple):
    state: State
    since: datetime | None = None
    diagnostic: Diagnostic | None = None


def judge_sources(history: History, pulled: Sequence[Standing], imported_starts: Callable[[], pl.Series]) -> Sources:
    """Each source that is pulled, and then the imported files, as of the history's time.

    A history does not tell a log source's events from a file's, so `imported_starts` is asked where it may have both.
    """
    names = [*(source.name for source in pulled), UNNAMED_SOURCE]
    feed = (
        pl.when(pl.col("source").is_in(names)).then("source").when(pl.col("source").is_not_null()).then(pl.lit(FILES))
    )
    last = last_observed(history).with_columns(feed=feed)
    # A host is told of by its one status, so a source that has lost it does not tell of it again.
    troubled = host_statuses(history).join(last.drop("until"), on="host").rename({"status_since": "until"}).sort("host")
    unobserved, silent = (troubled.filter(has_status(status)) for status in (Status.UNOBSERVED, Status.SILENT))
    counts = dict(last["feed"].value_counts().iter_rows())
    unnamed = [Standing(UNNAMED_SOURCE, history.monitored_until, history.monitored_until)] * (UNNAMED_SOURCE in counts)
    any_read = any(source.read_until for source in pulled)
    files = []
    if FILES in counts or not any_read or not last["monitored"].all():
        files = _files(history, last, imported_starts() if any(source.log for source in pulled) else None)

    feeds, diagnostics = [], []
    for source in (*pulled, *unnamed, *files):
        hosts, lost = counts.get(source.name, 0), unobserved.filter(feed=source.name)
        quiet = silent.filter(~lacks_only_gpus(pl.col("status_cause")), feed=source.name)
        if source.name == FILES:
            state, since, diagnostic = _judge_files(source, history.as_of, lost, alone=not any_read)
        else:
            state, since, diagnostic = _judge(source, history.as_of, hosts, lost, quiet)
        problem = None if state in ("ok", "unused") else str(diagnostic)
        reach = source.read_until, source.newest_data
        feeds.append(Feed(source.name, state, since, problem, *reach, hosts, lost.height, quiet.height))
        diagnostics += [diagnostic] if diagnostic else []
    if (unseen := unobserved.filter(pl.col("source").is_null())).height:
        message = f"No source has ever observed {_named(unseen)}, so no failure of theirs would be seen."
        remedy = "Check their exporters, and fleet.aliases."
        diagnostics.append(Diagnostic("hosts.never-observed", "warning", _hosts(unseen), message, remedy))
    diagnostics += _retired(history)
    return Sources(history.as_of, history.simulated, feeds, unobserved.height, tuple(diagnostics))


def down_diagnostic(source: str, down: Down, leaves: str = "") -> Diagnostic:
    message = f"{source} has been down since {format_time(down.since)}, so newer failures may be missing.{leaves}"
    return Diagnostic("source.down", "warning", Subject("source", source), message, down.reason)


def check_silent_hosts(history: History) -> list[Diagnostic]:
    """For `doctor`, which shows no list, and so no status."""
    if (silent := host_statuses(history).filter(has_status(Status.SILENT), ~_IS_PLANNED).sort("host")).is_empty():
        return []
    message = f"Silent: {_named(silent)}, the first since {format_time(silent['status_since'].sort()[0])}."
    remedy = f"`hearank explain` says what stopped. {HOW_TO_RETIRE}"
    return [Diagnostic("hosts.silent", "warning", _hosts(silent), message, remedy)]


def silence_of(source: Standing, leaves: str = "") -> Diagnostic | None:
    """Whether a log had no line in the end of what was read, for too long to be that of a quiet fleet."""
    name, read, heard, log = source.name, source.read_until, source.newest_data, source.log
    if not (log and log.observes and read and heard) or read - heard <= log.silent_after:
        return None
    message = (
        f"{name} has had nothing new for {format_duration(read - heard)}, since {format_time(heard)}, "
        f"so it no longer observes any host.{leaves}"
    )
    remedy = "Check what feeds it. If the fleet is just that quiet, raise `silent_after`."
    return Diagnostic("source.silent", "warning", Subject("source", name), message, remedy)


def _judge(source: Standing, at: datetime, hosts: int, lost: pl.DataFrame, silent: pl.DataFrame) -> _Verdict:
    """The gravest trouble alone, so that exporters are blamed only where their server answers and has been read."""
    name, read, newest, leaves = source.name, source.read_until, source.newest_data, _leaves(lost)
    subject, recently = Subject("source", name), at - UNOBSERVED_AFTER
    if source.down:
        return _Verdict("down", source.down.since, down_diagnostic(name, source.down, leaves))
    if not (hosts or source.configured):
        return _Verdict("unused")
    if not read or floor_hour(read) < recently:  # hosts are sighted by the hour
        message = f"{name} was last read up to {format_time(read)}.{leaves}" if read else f"{name} has not been read."
        remedy = "Run `hearank ingest` now, and hourly."
        return _Verdict("behind", read, Diagnostic("source.behind", "warning", subject, message, remedy))
    if silence := silence_of(source, leaves):
        return _Verdict("silent", newest, silence)
    if not source.log and (not newest or newest < recently):
        since = f" since {format_time(newest)}" if newest else ""
        message, remedy = f"{name} answers, but has had no GPU's metrics{since}.{leaves}", "Check what it scrapes."
        return _Verdict("silent", newest, Diagnostic("source.silent", "warning", subject, message, remedy))
    return _judge_losses(name, hosts, lost, silent)


def _judge_losses(name: str, hosts: int, lost: pl.DataFrame, silent: pl.DataFrame) -> _Verdict:
    """A source that works. A few silent hosts are no trouble of its own, and their status tells of them."""
    hosts, silent = hosts - silent.filter(_IS_PLANNED).height, silent.filter(~_IS_PLANNED)
    is_partial = lost.height + silent.height > _MOST_LOST * hosts
    diagnostic = None
    if lost.height:
        message = (
            f"{name} has not observed {_named(lost)} lately, the first since {format_time(lost['until'].sort()[0])}, "
            "so the record may lack failures of theirs."
        )
        diagnostic = Diagnostic("hosts.unobserved", "warning", _hosts(lost), message, "Check their exporters.")
    elif is_partial:
        message = f"{name} has {count_of(silent.height, 'silent host')} among its {hosts:,}."
        remedy = "If they are running, check what carries their metrics or logs to it."
        diagnostic = Diagnostic("source.partial", "warning", Subject("source", name), message, remedy)
    if is_partial:
        return _Verdict("partial", pl.concat([lost["until"], silent["until"]]).sort()[0], diagnostic)
    return _Verdict("ok", None, diagnostic)


def _retired(history: History) -> list[Diagnostic]:
    """A host that leaves service by silence leaves every list, though a scheduler may still have it."""
    ended = history.service_intervals.select("host", until="in_service_until").drop_nulls()
    if ended.is_empty() or not history.read_until:
        return []
    let_go = history.absences.filter(pl.col("end").is_null(), IS_LET_GO)["host"]
    let_go = pl.concat([let_go, deleted_hosts(history.unschedulable)]).implode()
    gone = ended.filter(pl.col("until") > history.as_of - _RETIRED_LATELY, ~pl.col("host").is_in(let_go)).select("host")
    for staying in (history.serving["host"], history.listed) if gone.height else ():
        gone = gone.filter(~pl.col("host").is_in(staying.implode()))
    if gone.is_empty():
        return []
    message = (
        f"{_named(gone.unique().sort('host'))} left service after being silent for `prometheus.retire_after`. "
        "Lists and exclude lists no longer have such a host, and a scheduler that does may give it jobs."
    )
    remedy = "Take it out of the scheduler, or mend its exporter. A host that a hosts table names stays, as `silent`."
    return [Diagnostic("hosts.retired", "warning", Subject("fleet"), message, remedy)]


def _files(history: History, last: pl.DataFrame, imported_starts: pl.Series | None) -> list[Standing]:
    stated = last.filter(pl.col("feed") == FILES, pl.col("source") != FILES)["until"]
    is_imported = ~pl.col("source").is_in([*FROM_METRICS, "jobs"])
    if imported_starts is not None:
        is_imported &= pl.col("start").is_in(imported_starts.implode())
    imported = pl.col("start").filter(is_imported).max()
    starts = (failures.select(imported).item() for failures in (history.failures, history.outages))
    read, newest = max(stated.top_k(1), default=None), max(filter(None, starts), default=None)
    return [Standing(FILES, read, newest)] if read or newest or FILES in last["feed"] else []


def _judge_files(files: Standing, at: datetime, lost: pl.DataFrame, *, alone: bool) -> _Verdict:
    end = max(filter(None, (files.read_until, files.newest_data)), default=at)
    if lost.height:
        source, end = lost.sort("until", "source").select("source", "until").row(0)
        said = "their last failure" if source == FILES else f"as far as {source} is said to cover"
        message = f"The imported files end at {format_time(end)}, which is {said}.{_leaves(lost)}"
    elif alone and end + _FILES_QUIET_FOR < at < LATEST:
        message = f"The imported files have nothing after {end.date()}. The time since is taken to be free of failures."
    else:
        return _Verdict("ok")
    remedy = f"Import newer failures, say how far the files reach with --covers-until, or pass --as-of {end.date()}."
    return _Verdict("behind", end, Diagnostic("source.behind", "warning", Subject("source", FILES), message, remedy))


def _leaves(lost: pl.DataFrame) -> str:
    return f" That leaves {_named(lost)} unobserved." if lost.height else ""


def _named(hosts: pl.DataFrame) -> str:
    return f"{count_of(hosts.height, 'host')} ({some_of(hosts['host'].to_list(), 5)})"


def _hosts(hosts: pl.DataFrame) -> Subject:
    return Subject("hosts", *hosts["host"].to_list())
