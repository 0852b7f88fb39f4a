"""The hourly pull: all that each source has and the store lacks."""

import logging
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import partial

from hearank.core import (
    HOUR,
    Diagnostic,
    InputError,
    SettingsError,
    SourceError,
    Subject,
    count_of,
    format_time,
    now,
    report,
    warn,
)
from hearank.history.events.messages import load_line_filter
from hearank.history.names.identity import identity_problems, naming_caveats
from hearank.history.names.matching import all_aliases
from hearank.history.observation.feeds import silence_of
from hearank.queries.sources import standings
from hearank.settings import Settings
from hearank.sources.protocol import Request, Source
from hearank.sources.registry import configured_sources
from hearank.store import Store, evidence, journal, monitoring, telemetry
from hearank.store.sources import read_log_sources
from hearank.tasks.faults import follow_faults
from hearank.tasks.pulling import Pull, pull_source, uncovered_failures
from hearank.tasks.surveying import Surveyor

log = logging.getLogger(__name__)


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
    kinds = sorted({source.kind for source in sources})
    if absent := set(only).difference(kinds):
        raise SettingsError(f"There is no {min(absent)} to read. These are set up: {', '.join(kinds)}.")
    sources = [source for source in sources if not only or source.kind in only]
    request = Request(start, min(end or now(), now()), again, dask=dask)
    if start and start >= request.end:
        raise InputError(f"--from {format_time(start)} is not before {format_time(request.end)}. Give an earlier time.")
    return pull_sources(store, settings, sources, request)


def pull_sources(store: Store, settings: Settings, sources: Sequence[Source], request: Request) -> list[Pull]:
    """One source's failure does not stop the others. It is raised at the end, unless a replica of it was read."""
    with store.lock("ingest"), journal.journalled(store, "ingest"):
        pulls = [_pull(store, settings, source, request) for source in sources]
        for source, pull in zip(sources, pulls, strict=True):
            follow_faults(store, settings, source, request, pull)
        telemetry.tidy_telemetry(store, settings.prometheus.keep_telemetry)
        Surveyor(store, settings).survey_ahead(request.end)
        if failed := uncovered_failures(sources, pulls):
            error = SourceError(" ".join(str(pull.error) for pull in failed))
            error.result = pulls
            raise error
    for source, pull in zip(sources, pulls, strict=True):
        if pull.error:
            message = f"{pull.error} Another server of cluster {source.cluster} was read."
            warn("source.replica-down", Subject("source", source.name), message)
    return pulls


def forget(store: Store, source: str) -> None:
    """Remove all that a log source gave, as after a wrong time zone. If it is still configured, it is read anew."""
    with store.lock("ingest"):
        known = sorted(read_log_sources(store))
        if source not in known:
            listing = f"These have: {'; '.join(known)}." if known else "None has."
            raise InputError(f"No log source named {source!r} has been pulled. {listing}")
        monitoring.forget_log_source(store, source)


def _pull(store: Store, settings: Settings, source: Source, request: Request) -> Pull:
    pull = pull_source(store, settings, source, request)
    if not pull.error:
        pull.diagnostics += (_review_metrics if source.sees_hosts else _review_log)(store, settings, pull)
    pull.diagnostics.sort(key=lambda one: one.severity == "info")
    if pull.end:
        counts = count_of(pull.read, pull.unit), f"{pull.used:,}", f"{pull.skipped:,}"
        log.info("%s: read %s, used %s, skipped %s.", pull.server, *counts)
    report(*pull.diagnostics)
    return pull


def _review_metrics(store: Store, settings: Settings, pull: Pull) -> Iterator[Diagnostic]:
    if not (pull.start and pull.end):
        return
    if not pull.hosts and pull.end - pull.start >= HOUR:
        message = f"{pull.server} has no GPU metrics from {format_time(pull.start)} to {format_time(pull.end)}."
        yield Diagnostic("source.no-metrics", "warning", Subject("source", pull.server), message)
    listed, sightings = evidence.read_service_intervals(store), monitoring.read_sightings(store, (pull.start, pull.end))
    yield from identity_problems(sightings, all_aliases(settings.fleet.aliases, listed))
    yield from naming_caveats(listed, sightings, settings.fleet.aliases)


def _review_log(store: Store, settings: Settings, pull: Pull) -> Iterator[Diagnostic]:
    yield from filter(None, (silence_of(one) for one in standings(store, settings, now()) if one.name == pull.server))
    if pull.skipped and not pull.used:
        message = f"{pull.server} had {count_of(pull.skipped, pull.unit)} about hardware, and none could be used."
        remedy = "Each needs a time and a host, and must be the kernel's own."
        yield Diagnostic("log-lines.unusable", "warning", Subject("source", pull.server), message, remedy)
