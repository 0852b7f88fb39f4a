"""The poll of a refresh: the newest evidence of failures, and nothing else.

It marks no time as read, so the hourly ingest goes over the same time and adds whatever came late. Both may write at
once, since each event has one identity whoever finds it. So this takes no lock, and holds no ingest up.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial

from hearank.advice.actions.rules import signals_read
from hearank.core import Diagnostic, HearankError, SourceError, Span, Subject, format_time, parse_time
from hearank.domain.monitoring import GAPS, LOG_SOURCES, SITE_SIGNAL, Batch, kind_of
from hearank.history.events.messages import load_line_filter
from hearank.history.events.policy import NOT_FAILURES, load_policy
from hearank.settings import Settings
from hearank.sources.protocol import Poll, Source
from hearank.sources.registry import configured_sources
from hearank.store import Store, journal, log_events, monitoring

_POLLED = "glanced_until"  # a fact: for each source, how far refreshes have looked
# Samples and lines arrive late, so each look goes back over this much of the last.
_OVERLAP = timedelta(minutes=5)
_FARTHEST = timedelta(days=7)
_AT_ONCE = 16


@dataclass
class Polled:
    """How one source's pull went."""

    source: Source
    until: datetime | None  # how far it has been looked at, by any job
    notes: list[str] = field(default_factory=list)
    error: str | None = None


def poll_sources(
    store: Store, settings: Settings, url: str | None, end: datetime
) -> tuple[list[Diagnostic], list[str]]:
    """What a reader of the list must know, and the errors. A source that fails or hangs stops no other."""
    sources = configured_sources(_impatient(settings), url, partial(load_line_filter, settings.incidents))
    read, looked = monitoring.read_spans(store), journal.read_fact(store, _POLLED) or {}
    pulls = [
        Polled(source, _looked_until(read.get(source.name, []), looked.get(source.name), end))
        for source in sources
        # A log's first reading is long, and sets where its record begins, so that is left to an ingest.
        if kind_of(source.name) not in LOG_SOURCES or (settings.refresh.logs and source.name in read)
    ]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(partial(_pull, store, _failure_signals(settings), end), pulls))
    reached = {pull.source.name: format_time(min(pull.until, end)) for pull in pulls if pull.until}
    journal.write_fact(store, _POLLED, looked | reached)

    replicas_read = {pull.source.cluster for pull in pulls if not pull.error} - {None}
    failed = [pull for pull in pulls if pull.error and pull.source.cluster not in replicas_read]
    notes = [
        Diagnostic("source.note", "warning", Subject("source", pull.source.name), note)
        for pull in pulls
        for note in pull.notes
    ]
    return [*map(_unread_caveat, failed), *notes], [pull.error for pull in failed if pull.error]


def _impatient(settings: Settings) -> Settings:
    """The next refresh is the retry, and no source may keep the list waiting for long."""
    limit = {"timeout": settings.refresh.timeout}
    once = limit | {"retries": 0}
    servers = [server.with_values(**once) for server in settings.prometheus.servers]
    return settings.with_values(prometheus=once | {"servers": servers}, loki=once, sacctmgr=limit, sacct=limit)


def _looked_until(read: Sequence[Span], polled: str | None, end: datetime) -> datetime | None:
    """A look that ended after `end` may have been made by a wrong clock, and is not relied on."""
    looks = [parse_time(polled)] if polled and parse_time(polled) <= end else []
    return max([*looks, *(until for _, until in read[-1:])], default=None)


def _failure_signals(settings: Settings) -> frozenset[str]:
    """Those that may be a failure, as any Xid or health check may by its code, and those that actions rest on."""
    own = {SITE_SIGNAL + name: outcome for name, outcome in settings.prometheus.series_outcomes.items()}
    outcomes = load_policy(settings.incidents.policy).signals | own
    failures = (one for one, outcome in outcomes.items() if outcome not in NOT_FAILURES)
    return frozenset({"xid", "health_warn", *failures, *signals_read(settings.actions.rules)})


def _pull(store: Store, signals: frozenset[str], end: datetime, pull: Polled) -> None:
    name, earliest = pull.source.name, end - _FARTHEST
    start = max(pull.until - _OVERLAP, earliest) if pull.until else earliest
    if start >= end:
        return
    try:
        for batch in pull.source.poll(Poll((start, end), signals, log_events.read_bookmark(store, name))):
            _save(store, name, batch)
            pull.notes += [note for note in batch.notes if note not in pull.notes]
            if batch.failure:
                raise SourceError(batch.failure)
            if batch.span[0] < batch.span[1]:
                pull.until = batch.span[1]
    except HearankError as error:
        pull.error = str(error).replace("`timeout`", "`refresh.timeout`")  # which stood in for the source's own


def _save(store: Store, source: str, batch: Batch) -> None:
    if batch.bookmark or batch.heard or batch.changes.height or batch.events.height or batch.attempts.height:
        nothing = batch.span[1], batch.span[1]
        monitoring.add_batch(store, source, replace(batch, span=nothing, gaps=GAPS.to_frame()))


def _unread_caveat(pull: Polled) -> Diagnostic:
    since = f" since {format_time(pull.until)}" if pull.until else ""
    message = f"{pull.source.name} could not be read, so this list knows of no failure there{since}."
    return Diagnostic("connection.failed", "warning", Subject("source", pull.source.name), message)
