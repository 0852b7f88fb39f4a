"""Pulling one source into the store, a batch at a time, so that whatever stops it loses nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from operator import add

import polars as pl

from hearank.core import HOUR, Diagnostic, HearankError, Span, StoreError, now, unread_spans
from hearank.domain.monitoring import GAPS, Batch
from hearank.settings import Settings
from hearank.sources.protocol import Request, Source
from hearank.store import Store, log_events, log_runs, monitoring, site_scores, sources, telemetry
from hearank.store.liveness import Beliefs, write_unheard

# Thanos calls it a success when the store that holds some hours is down, so an empty answer is not believed at once.
_DOUBT_EMPTY_FOR = timedelta(days=7)


@dataclass
class Pull:
    """What one source gave."""

    server: str  # the source's name
    start: datetime | None = None  # None if nothing was read
    end: datetime | None = None
    hosts: int = 0  # the most in one window
    changes: int = 0  # of error metrics, of liveness and of Kubernetes jobs, that the store lacked
    telemetry_rows: int = 0
    rejected_readings: int = 0
    events: int = 0  # of a log source, that the store lacked or had in an older state
    read: int = 0
    used: int = 0
    skipped: int = 0  # wanted, but of no use. What is neither used nor skipped is of no interest
    unit: str = ""  # of those three
    diagnostics: list[Diagnostic] = field(default_factory=list)
    error: str | None = None  # why it went no further than `end`

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.diagnostics))


def pull_source(store: Store, settings: Settings, source: Source, request: Request) -> Pull:
    """Read, save, and note in the store how it ended. A failure of the source is in the result, and is not raised."""
    pull, answered = Pull(source.name, unit=source.unit), False
    read, bookmark = _trusted_spans(store, source.name), log_events.read_bookmark(store, source.name)
    if request.is_poll and read and not source.sees_hosts:
        request = replace(request, overdue=log_runs.read_overdue(store, source.name, read[-1][1]))
    # A list that is made as of the request's end must find the source down by then.
    began = request.end if now() - request.end < HOUR else now()
    try:
        for batch in source.read(replace(request, read=read, bookmark=bookmark, memory=Beliefs(store, source.name))):
            if not (answered or source.sees_hosts):
                sources.add_log_source(store, source.name)
            answered = True
            if batch.unheard is not None:
                write_unheard(store, source.name, batch.unheard)
            if request.is_poll:
                kept = _as_poll(batch)
            else:
                kept = batch if read or pull.hosts or not source.sees_hosts else _as_first(batch)
            _tally(pull, batch, _save(store, source.name, kept) if kept else 0)
    except StoreError:
        raise
    except HearankError as error:
        pull.error = str(error).replace("`timeout`", "`refresh.timeout`") if request.is_poll else str(error)
    # A mistyped --url is no source of this store's.
    if (answered or pull.error) and (read or source.name in settings.source_names):
        sources.note_outcome(store, source.name, began, pull.error, is_poll=request.is_poll)
    return pull


def uncovered_failures(asked: Sequence[Source], pulls: Sequence[Pull]) -> list[Pull]:
    """The pulls that failed, unless a replica of their source was read."""
    pairs = list(zip(asked, pulls, strict=True))
    clusters_read = {source.cluster for source, pull in pairs if not pull.error} - {None}
    return [pull for source, pull in pairs if pull.error and source.cluster not in clusters_read]


def _trusted_spans(store: Store, source: str) -> list[Span]:
    read = monitoring.read_spans(store).get(source, [])
    doubted = monitoring.read_empty_hours(store, source, now() - _DOUBT_EMPTY_FOR)
    return [piece for span in read for piece in unread_spans(span, doubted)] or read


def _as_poll(batch: Batch) -> Batch | None:
    """It marks no time as read, so that the ingest goes over the same time and adds whatever came late."""
    found = batch.changes, batch.events, batch.attempts, batch.host_hours, batch.degradation
    if batch.bookmark or batch.heard or any(rows.height for rows in found):
        return replace(batch, span=(batch.span[1], batch.span[1]), gaps=GAPS.to_frame())
    return None


def _as_first(batch: Batch) -> Batch | None:
    """A record begins with its first metrics, so that a wrong address or tenant marks nothing as read."""
    if batch.sightings.is_empty() and batch.changes.is_empty():
        return None
    began = batch.sightings.get_column("first").min() or batch.span[1]
    return replace(batch, gaps=batch.gaps.filter(pl.col("time") > began))


def _save(store: Store, source: str, batch: Batch) -> int:
    # The watermark goes last. Whatever was written before a kill is written again, to the same effect.
    if not batch.telemetry.is_empty():
        telemetry.add_telemetry(store, batch.telemetry)
    if not batch.site_scores.is_empty():
        site_scores.add_site_scores(store, batch.site_scores)
    return monitoring.add_batch(store, source, batch)


def _tally(pull: Pull, batch: Batch, new: int) -> None:
    if batch.span[0] < batch.span[1]:
        pull.start, pull.end = pull.start or batch.span[0], batch.span[1]
    if batch.sightings.height or (batch.events.is_empty() and batch.attempts.is_empty()):
        pull.changes += new
    else:
        pull.events += new
    pull.read, pull.used, pull.skipped = map(add, (pull.read, pull.used, pull.skipped), batch.counts)
    pull.hosts = max(pull.hosts, *(rows.get_column("host").n_unique() for rows in (batch.sightings, batch.events)))
    pull.telemetry_rows += batch.telemetry.height
    pull.rejected_readings += batch.telemetry.select(pl.sum("rejected")).item()
    pull.diagnostics += [one for one in batch.diagnostics if one not in pull.diagnostics]
