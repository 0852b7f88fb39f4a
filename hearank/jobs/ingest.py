"""Pulling from Prometheus into the store, one window at a time, so that whatever stops it loses nothing."""

import logging
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import polars as pl

from hearank.core.errors import InputError, SourceError
from hearank.core.executors import open_executor
from hearank.core.progress import track
from hearank.core.spans import Span, unread_spans
from hearank.core.times import EARLIEST, HOUR, format_time, now
from hearank.domain.monitoring import Batch
from hearank.history.identity import identity_problems
from hearank.settings import Settings
from hearank.settings.prometheus import ServerSettings
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.windows import REPEATS_INVISIBLE, find_oldest, plan_windows, read_window
from hearank.store import Store, journal, monitoring, site_scores, telemetry

log = logging.getLogger(__name__)

# Samples may reach a server this late, so the end of what was read is read again.
_SETTLING = timedelta(minutes=5)


@dataclass
class Pull:
    """What one server gave."""

    server: str
    start: datetime | None = None  # None if there was nothing to read
    end: datetime | None = None
    hosts: int = 0  # the most in one window
    changes: int = 0  # of error metrics, that the store lacked
    telemetry_rows: int = 0
    rejected_readings: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Request:
    start: datetime | None
    end: datetime
    again: bool
    dask: str | None


def ingest(
    store: Store,
    settings: Settings,
    *,
    url: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    again: bool = False,
    dask: str | None = None,
) -> list[Pull]:
    """Read what the store lacks up to `end`, or with `again` all that is asked for.

    One server's failure does not stop the others. It is raised at the end, unless a replica of it was read.
    """
    servers = settings.prometheus.resolve(url)
    request = _Request(start, min(end or now(), now()), again, dask)
    if start and start >= request.end:
        raise InputError(f"--from {format_time(start)} is not before {format_time(request.end)}. Give an earlier time.")
    pulls, errors, clusters_read = [], [], set()
    with store.lock("ingest"), journal.journalled(store, "ingest"):
        for server in servers:
            try:
                pulls.append(_pull(store, settings, server, request))
                clusters_read.add(server.cluster)
            except SourceError as error:
                errors.append((server.cluster, str(error)))
        telemetry.tidy_telemetry(store, settings.prometheus.keep_telemetry)
        if any(cluster is None or cluster not in clusters_read for cluster, _ in errors):
            raise SourceError(" ".join(message for _, message in errors))
    for cluster, message in errors:
        log.warning("%s Another server of cluster %s was read.", message, cluster)
    return pulls


def _pull(store: Store, settings: Settings, server: ServerSettings, request: _Request) -> Pull:
    read = monitoring.read_spans(store).get(server.key, [])
    with Client(server) as client:
        windows = plan_windows(client, _wanted(client, settings, read, request), read)
    pull = Pull(server.key)
    if not windows:
        return pull
    pull.start, pull.end = windows[0].span[0], windows[-1].span[1]
    description = f"Reading {server.url} from {format_time(pull.start)} to {format_time(pull.end)}"
    with open_executor(request.dask, server.concurrency) as executor:
        for batch in track(executor.map(read_window, windows), description, len(windows)):
            # A record begins with its first metrics, so that a wrong address or tenant marks nothing as read.
            if read or pull.hosts:
                _save(store, server, batch, pull)
            elif not (batch.sightings.is_empty() and batch.changes.is_empty()):
                began = batch.sightings.get_column("first").min() or batch.span[1]
                _save(store, server, replace(batch, gaps=batch.gaps.filter(pl.col("time") > began)), pull)
    if not pull.hosts and pull.end - pull.start >= HOUR:
        pull.notes.append(f"{server.url} has no GPU metrics from {format_time(pull.start)} to {format_time(pull.end)}.")
    pull.notes += identity_problems(monitoring.read_sightings(store, (pull.start, pull.end)), settings.fleet.aliases)
    for note in pull.notes:
        # Most fleets always have this one, and cron should not mail it every hour.
        log.log(logging.INFO if note == REPEATS_INVISIBLE else logging.WARNING, "%s", note)
    return pull


def _wanted(client: Client, settings: Settings, read: list[Span], request: _Request) -> list[Span]:
    end = _reached(client, request.end)
    start = request.start or (read[0][0] if read else max(EARLIEST, end - settings.prometheus.first_pull))
    if not read or start < read[0][0]:
        # Years that the server does not retain are passed over quickly.
        oldest = find_oldest(client, (start, end))
        if oldest is None and not request.start:
            raise SourceError(
                f"{client.server.url} has no dcgm-exporter metrics before {format_time(end)}. "
                "Check the address, the tenant and the time, and that it scrapes the exporter."
            )
        start = max(start, oldest or end - HOUR)
    settled = [(first, last - _SETTLING if last == read[-1][1] else last) for first, last in read]
    return unread_spans((start, end), [] if request.again else settled)


def _reached(client: Client, end: datetime) -> datetime:
    """If our clock is ahead, time that has not come yet must not be marked as read, or it never would be."""
    theirs = client.clock()
    if end - theirs < _SETTLING:
        return end
    log.warning("The clock of %s says %s, which is behind ours. Check both.", client.server.url, format_time(theirs))
    return theirs


def _save(store: Store, server: ServerSettings, batch: Batch, pull: Pull) -> None:
    # The watermark goes last. Whatever was written before a kill is written again, to the same effect.
    telemetry.add_telemetry(store, batch.telemetry)
    if not batch.site_scores.is_empty():
        site_scores.add_site_scores(store, batch.site_scores)
    pull.changes += monitoring.add_batch(store, server.key, batch)
    pull.hosts = max(pull.hosts, batch.sightings.get_column("host").n_unique())
    pull.telemetry_rows += batch.telemetry.height
    pull.rejected_readings += batch.telemetry.select(pl.sum("rejected")).item()
    pull.notes += [note for note in batch.notes if note not in pull.notes]
