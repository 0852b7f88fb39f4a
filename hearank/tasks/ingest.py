"""Pulling from sources into the store, one window at a time, so that whatever stops it loses nothing."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from operator import add, methodcaller

import polars as pl

from hearank.core import (
    HOUR,
    InputError,
    SettingsError,
    SourceError,
    Span,
    count_of,
    format_time,
    now,
    track,
    unread_spans,
)
from hearank.core.executors import open_executor
from hearank.domain.monitoring import LOG_SOURCES, Batch, kind_of
from hearank.history.events.messages import load_line_filter
from hearank.history.events.pulled import silence_caveat
from hearank.history.names.identity import identity_problems, naming_caveats
from hearank.history.names.matching import all_aliases
from hearank.settings import Settings
from hearank.sources.protocol import Request, Source
from hearank.sources.registry import configured_sources
from hearank.store import Store, evidence, journal, log_events, monitoring, site_scores, telemetry
from hearank.store.sources import add_log_source

log = logging.getLogger(__name__)
# Thanos calls it a success when the store that holds some hours is down, so an empty answer is not believed at once.
_DOUBT_EMPTY_FOR = timedelta(days=7)
_UNITS = {"prometheus": "GPU hour", "loki": "line", "syslog": "line", "sacctmgr": "row", "sacct": "row"}


@dataclass
class Pull:
    """What one source gave."""

    server: str  # the source's name
    start: datetime | None = None  # None if there was nothing to read
    end: datetime | None = None
    hosts: int = 0  # the most in one window
    changes: int = 0  # of error metrics, that the store lacked
    telemetry_rows: int = 0
    rejected_readings: int = 0
    notes: list[str] = field(default_factory=list)
    events: int = 0  # of a log source, that the store lacked or had in an older state
    read: int = 0
    used: int = 0
    skipped: int = 0  # wanted, but of no use. What is neither used nor skipped is of no interest
    unit: str = ""  # of those three


def ingest(
    store: Store,
    settings: Settings,
    *,
    url: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    again: bool = False,
    dask: str | None = None,
    only: Collection[str] = (),
) -> list[Pull]:
    """Read what the store lacks up to `end`, or with `again` all that is asked for. `only` names kinds of source."""
    sources = configured_sources(settings, url, partial(load_line_filter, settings.incidents))
    if absent := set(only) - {kind_of(source.name) for source in sources}:
        raise SettingsError(f"There is no {min(absent)} to read. Set it up under [{min(absent)}].")
    sources = [source for source in sources if not only or kind_of(source.name) in only]
    request = Request(start, min(end or now(), now()), again)
    if start and start >= request.end:
        raise InputError(f"--from {format_time(start)} is not before {format_time(request.end)}. Give an earlier time.")
    return pull_sources(store, settings, sources, request, dask)


def pull_sources(
    store: Store, settings: Settings, sources: Sequence[Source], request: Request, dask: str | None = None
) -> list[Pull]:
    """One source's failure does not stop the others. It is raised at the end, unless a replica of it was read."""
    pulls, errors, clusters_read = [], [], set()
    with store.lock("ingest"), journal.journalled(store, "ingest"):
        for source in sources:
            try:
                pulls.append(_pull(store, settings, source, request, dask))
                clusters_read.add(source.cluster)
            except (SourceError, SettingsError, InputError) as error:
                errors.append((source.cluster, str(error)))
        telemetry.tidy_telemetry(store, settings.prometheus.keep_telemetry)
        if any(cluster is None or cluster not in clusters_read for cluster, _ in errors):
            raise SourceError(" ".join(message for _, message in errors))
    for cluster, message in errors:
        log.warning("%s Another server of cluster %s was read.", message, cluster)
    return pulls


def forget(store: Store, source: str) -> None:
    """Remove all that a log source gave, as after a wrong time zone. If it is still configured, it is read anew."""
    with store.lock("ingest"):
        known = sorted(monitoring.read_heard(store))
        if source not in known:
            listing = f"These have: {'; '.join(known)}." if known else "None has."
            raise InputError(f"No log source named {source!r} has been pulled. {listing}")
        monitoring.forget_log_source(store, source)


def _pull(store: Store, settings: Settings, source: Source, request: Request, dask: str | None) -> Pull:
    read, kind = monitoring.read_spans(store).get(source.name, []), kind_of(source.name)
    doubted = monitoring.read_empty_hours(store, source.name, now() - _DOUBT_EMPTY_FOR)
    trusted = [piece for span in read for piece in unread_spans(span, doubted)]
    windows = source.plan(replace(request, bookmark=log_events.read_bookmark(store, source.name)), trusted or read)
    pull, hints, is_log = Pull(source.name, unit=_UNITS[kind]), set[str](), kind in LOG_SOURCES
    if not windows:
        return pull
    if is_log:
        add_log_source(store, source.name)
    # A log source may need this machine's files and programs, and hands on the rest of a window in memory.
    with open_executor(None if is_log else dask, source.concurrency) as executor:
        span = windows[0].span[0], windows[-1].span[1]
        title = f"Reading {source.name}" if is_log else f"Reading {source.name} {_from_to(span)}"
        firsts = track(executor.map(methodcaller("read"), windows), title, len(windows))
        for batch in chain.from_iterable(map(Batch.with_rest, firsts)):
            hints.update(batch.hints)
            pull.start, pull.end = pull.start or batch.span[0], batch.span[1]
            # A record begins with its first metrics, so that a wrong address or tenant marks nothing as read.
            if read or pull.hosts or is_log:
                _save(store, batch, pull)
            elif not (batch.sightings.is_empty() and batch.changes.is_empty()):
                began = batch.sightings.get_column("first").min() or batch.span[1]
                _save(store, replace(batch, gaps=batch.gaps.filter(pl.col("time") > began)), pull)
    pull.notes += _log_notes(store, settings, pull) if is_log else _metric_notes(store, settings, pull, span)
    pull.notes += sorted(hints)
    log.info(
        "%s: read %s, used %s, skipped %s.",
        pull.server,
        count_of(pull.read, pull.unit),
        f"{pull.used:,}",
        f"{pull.skipped:,}",
    )
    for note in pull.notes:
        log.log(logging.INFO if note in hints else logging.WARNING, "%s", note)
    return pull


def _save(store: Store, batch: Batch, pull: Pull) -> None:
    # The watermark goes last. Whatever was written before a kill is written again, to the same effect.
    telemetry.add_telemetry(store, batch.telemetry)
    if not batch.site_scores.is_empty():
        site_scores.add_site_scores(store, batch.site_scores)
    new = monitoring.add_batch(store, pull.server, batch)
    if batch.failure:
        raise SourceError(batch.failure)
    if batch.events.is_empty() and batch.attempts.is_empty():
        pull.changes += new
    else:
        pull.events += new
    pull.read, pull.used, pull.skipped = map(add, (pull.read, pull.used, pull.skipped), batch.counts)
    pull.hosts = max(pull.hosts, *(rows.get_column("host").n_unique() for rows in (batch.sightings, batch.events)))
    pull.telemetry_rows += batch.telemetry.height
    pull.rejected_readings += batch.telemetry.select(pl.sum("rejected")).item()
    pull.notes += [note for note in batch.notes if note not in pull.notes]


def _metric_notes(store: Store, settings: Settings, pull: Pull, span: Span) -> Iterator[str]:
    if not pull.hosts and span[1] - span[0] >= HOUR:
        yield f"{pull.server} has no GPU metrics {_from_to(span)}."
    listed, sightings = evidence.read_service_intervals(store), monitoring.read_sightings(store, span)
    yield from map(str, identity_problems(sightings, all_aliases(settings.fleet.aliases, listed)))
    yield from map(str, naming_caveats(listed, sightings, settings.fleet.aliases))


def _log_notes(store: Store, settings: Settings, pull: Pull) -> Iterator[str]:
    read, heard = (spans(store).get(pull.server, []) for spans in (monitoring.read_spans, monitoring.read_heard))
    if silence := silence_caveat(pull.server, read, heard, settings.log_sources[pull.server]):
        yield silence
    if pull.skipped and not pull.used:
        yield (
            f"{pull.server} had {count_of(pull.skipped, pull.unit)} about hardware, and none could be used. "
            "Each needs a time and a host, and must be the kernel's own."
        )


def _from_to(span: Span) -> str:
    return f"from {format_time(span[0])} to {format_time(span[1])}"
