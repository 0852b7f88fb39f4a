"""Pulling from sources into the store, one window at a time, so that whatever stops it loses nothing."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import methodcaller

import polars as pl

from hearank.core import HOUR, InputError, SourceError, format_time, now, track
from hearank.core.executors import open_executor
from hearank.domain.monitoring import Batch
from hearank.history.identity import identity_problems, naming_caveats
from hearank.history.names import all_aliases
from hearank.settings import Settings
from hearank.sources.protocol import Request, Source
from hearank.sources.registry import configured_sources
from hearank.store import Store, evidence, journal, monitoring, site_scores, telemetry

log = logging.getLogger(__name__)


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
    """Read what the store lacks up to `end`, or with `again` all that is asked for."""
    sources, request = configured_sources(settings, url), Request(start, min(end or now(), now()), again)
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
            except SourceError as error:
                errors.append((source.cluster, str(error)))
        telemetry.tidy_telemetry(store, settings.prometheus.keep_telemetry)
        if any(cluster is None or cluster not in clusters_read for cluster, _ in errors):
            raise SourceError(" ".join(message for _, message in errors))
    for cluster, message in errors:
        log.warning("%s Another server of cluster %s was read.", message, cluster)
    return pulls


def _pull(store: Store, settings: Settings, source: Source, request: Request, dask: str | None) -> Pull:
    read = monitoring.read_spans(store).get(source.name, [])
    windows, pull, hints = source.plan(request, read), Pull(source.name), set[str]()
    if not windows:
        return pull
    pull.start, pull.end = windows[0].span[0], windows[-1].span[1]
    span = f"from {format_time(pull.start)} to {format_time(pull.end)}"
    with open_executor(dask, source.concurrency) as executor:
        for batch in track(executor.map(methodcaller("read"), windows), f"Reading {source.name} {span}", len(windows)):
            hints.update(batch.hints)
            # A record begins with its first metrics, so that a wrong address or tenant marks nothing as read.
            if read or pull.hosts:
                _save(store, batch, pull)
            elif not (batch.sightings.is_empty() and batch.changes.is_empty()):
                began = batch.sightings.get_column("first").min() or batch.span[1]
                _save(store, replace(batch, gaps=batch.gaps.filter(pl.col("time") > began)), pull)
    if not pull.hosts and pull.end - pull.start >= HOUR:
        pull.notes.append(f"{source.name} has no GPU metrics {span}.")
    listed, sightings = evidence.read_spells(store), monitoring.read_sightings(store, (pull.start, pull.end))
    pull.notes += identity_problems(sightings, all_aliases(settings.fleet.aliases, listed))
    pull.notes += naming_caveats(listed, sightings, settings.fleet.aliases)
    pull.notes += sorted(hints)
    for note in pull.notes:
        log.log(logging.INFO if note in hints else logging.WARNING, "%s", note)
    return pull


def _save(store: Store, batch: Batch, pull: Pull) -> None:
    # The watermark goes last. Whatever was written before a kill is written again, to the same effect.
    telemetry.add_telemetry(store, batch.telemetry)
    if not batch.site_scores.is_empty():
        site_scores.add_site_scores(store, batch.site_scores)
    pull.changes += monitoring.add_batch(store, pull.server, batch)
    pull.hosts = max(pull.hosts, batch.sightings.get_column("host").n_unique())
    pull.telemetry_rows += batch.telemetry.height
    pull.rejected_readings += batch.telemetry.select(pl.sum("rejected")).item()
    pull.notes += [note for note in batch.notes if note not in pull.notes]
