"""Cutting time into windows, and reading one. A window needs only its server, so it can be read anywhere."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import polars as pl

from hearank.core import DAY, HOUR, Diagnostic, SourceError, Span, Subject, floor_hour
from hearank.core.spans import cut_span
from hearank.core.times import EPOCH
from hearank.domain.monitoring import SITE_SCORES, STORED_TELEMETRY, Batch
from hearank.settings.prometheus import ServerSettings
from hearank.sources.connection import TooLargeError, TooSlowError
from hearank.sources.prometheus.attributes import with_attributes
from hearank.sources.prometheus.cards import as_inventory_records
from hearank.sources.prometheus.catalogue import XID_COUNTS, XID_GAUGE
from hearank.sources.prometheus.changes import read_changes
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.exporters import exporters_among
from hearank.sources.prometheus.frozen import read_frozen
from hearank.sources.prometheus.overheating import read_overheating
from hearank.sources.prometheus.presence import as_coverage, as_gaps, as_sightings, read_presence
from hearank.sources.prometheus.scope import Scope, ranged
from hearank.sources.prometheus.site_series import read_site_series
from hearank.sources.prometheus.telemetry import read_telemetry
from hearank.sources.prometheus.timelines import CONTEXT

# Windows of these sizes never straddle midnight, so each day's telemetry file is written few times.
_WINDOW_HOURS = (96, 48, 24, 12, 6, 3, 2, 1)
_GPU_HOURS_A_WINDOW = 250_000
_GPUS_AN_ANSWER = 100_000
# VictoriaMetrics ignores the bounds of a longer look at its index.
_LONGEST_LOOK = 30 * DAY
_MINUTE = timedelta(minutes=1)
_BEFORE_DCGM = datetime(2001, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Window:
    server: ServerSettings
    span: Span  # it starts on the hour
    begins_record: bool  # the time just before it has not been read
    halvings: int  # of the hosts, in its largest queries
    is_quartered: bool = False  # two of those came of a time-out
    follows_gap: bool = False  # time was passed over, in which an error may have been set


def find_oldest(client: Client, span: Span) -> datetime | None:
    """About when the server's GPU metrics begin within the span, never later. None if it has none."""
    # Azure's index lists all that it has, whatever time it is asked about. There, only samples can tell.
    undated = Scope(client, (_BEFORE_DCGM, _BEFORE_DCGM + HOUR))

    def has_metrics(start: datetime, end: datetime) -> bool:
        if undated.metrics:
            return has_samples(undated, start, end)
        return bool(exporters_among(client.metric_names((start, end))))

    for start, end in cut_span(span, _LONGEST_LOOK):
        if has_metrics(start, end):
            while end - start > HOUR:
                middle = start + (end - start) / 2
                start, end = (start, middle) if has_metrics(start, middle) else (middle, end)
            return floor_hour(start)
    return None


def find_newest(client: Client, span: Span) -> datetime | None:
    """When the server's GPU metrics end within the span: its end, if they reach its last hour. None if none."""
    last_hour = (span[1] - HOUR, span[1])
    if has_samples(Scope(client, last_hour), *last_hour):
        return span[1]
    for start, end in reversed(list(cut_span(span, _LONGEST_LOOK))):
        if has_samples(scope := Scope(client, (start, end)), start, end):
            while end - start > _MINUTE:
                middle = start + max(1, (end - start) // 2 // _MINUTE) * _MINUTE
                start, end = (middle, end) if has_samples(scope, middle, end) else (start, middle)
            return end
    return None


def has_samples(scope: Scope, start: datetime, end: datetime, names: Sequence[str] | None = None) -> bool:
    """Of any of these metrics, or else of any GPU. Unlike the index, this is exact and obeys `match`."""
    length = max(end - start, timedelta(seconds=1))
    query = " or ".join(
        f"count({ranged('count', name, length)})" for name in (scope.heartbeats if names is None else names)
    )
    try:
        return bool(query and scope.client.instant(scope.filtered(query), end))
    except TooLargeError:
        return True


def plan_windows(client: Client, spans: Sequence[Span], read: Sequence[Span]) -> list[Window]:
    """Windows that cover the spans, sized so that each needs about the same memory whatever the fleet's size."""
    if not spans:
        return []
    gpus = _count_gpus(client, (spans[0][0], spans[-1][1]))
    fitting = next((hours for hours in _WINDOW_HOURS if hours * gpus <= _GPU_HOURS_A_WINDOW), 1) if gpus else 24
    hours = client.server.window // HOUR if client.server.window else fitting
    halvings = math.ceil(math.log2(max(1, gpus / _GPUS_AN_ANSWER)))
    windows = []
    for start, end in spans:
        follows = any(first < start <= last for first, last in read)
        for piece in cut_span((floor_hour(start), end), hours * HOUR):
            windows.append(Window(client.server, piece, piece[0] <= start and not follows, halvings))
    return windows


def smaller(windows: Sequence[Window]) -> list[Window]:
    """The same time in windows a quarter as long as the first or, if that is an hour, with its hosts in quarters.

    Empty if that has been done too.
    """
    first, *others = windows
    length = first.span[1] - first.span[0]
    if length <= HOUR:
        return [] if first.is_quartered else [replace(first, halvings=first.halvings + 2, is_quartered=True), *others]
    return cut_windows(windows, next((hours for hours in _WINDOW_HOURS if 4 * hours * HOUR <= length), 1))


def cut_windows(windows: Sequence[Window], hours: int) -> list[Window]:
    return [
        replace(window, span=piece, begins_record=window.begins_record and piece[0] == window.span[0])
        for window in windows
        for piece in cut_span(window.span, hours * HOUR)
    ]


def read_window(window: Window) -> Batch:
    server, (start, end) = window.server, window.span
    whole_hours = (start, floor_hour(end))
    with Client(server) as client:
        scope = Scope(client, (start - CONTEXT, end), window.halvings)
        everything = read_presence(scope, window.span)
        presence = everything.drop_nulls("host")
        diagnostics, subject = [], Subject("source", server.key)
        if presence.height < everything.height:
            problem = f"GPU series on {server.url} have no host label ({' or '.join(scope.host_labels)})"
            if presence.is_empty():
                raise SourceError(f"The {problem}. Set `host_label`; `hearank doctor` lists the labels that they have.")
            message, remedy = f"Some {problem}, and were left out.", "Check `host_label`."
            diagnostics.append(Diagnostic("host-label.missing", "warning", subject, message, remedy))
        if scope.having(XID_GAUGE.names) and not any(scope.having(metric.names) for metric in XID_COUNTS):
            message = f"Only {XID_GAUGE.names[0]} shows Xids here, so a repeat of a GPU's last code is invisible."
            remedy = "`hearank doctor` says what to switch on."
            diagnostics.append(Diagnostic("error-metrics.repeats-invisible", "info", subject, message, remedy))
        telemetry = STORED_TELEMETRY.to_frame()
        if server.telemetry and whole_hours[1] > start and not presence.is_empty():
            telemetry = read_telemetry(scope, whole_hours, as_coverage(presence))
        changes = read_changes(scope, window.span, begins_record=window.begins_record or window.follows_gap)
        hourly = read_frozen(scope, whole_hours), read_overheating(scope, whole_hours)
        return Batch(
            span=window.span,
            changes=pl.concat([changes, read_site_series(scope, window.span), *hourly]),
            sightings=as_sightings(with_attributes(presence, scope, window.span), server.metadata),
            inventory_records=as_inventory_records(presence),
            gaps=as_gaps(presence, whole_hours),
            telemetry=telemetry,
            site_scores=_read_site_scores(scope, window.span),
            diagnostics=tuple(diagnostics),
            counts=(everything.height, presence.height, everything.height - presence.height),
        )


def _read_site_scores(scope: Scope, span: Span) -> pl.DataFrame:
    server = scope.server
    first = span[0] + (EPOCH - span[0]) % server.health_every
    if not server.health_query or first > span[1]:
        return SITE_SCORES.to_frame()
    try:
        points = scope.frame(scope.client.steps(server.health_query, first, span[1], server.health_every))
    except SourceError as error:
        raise type(error)(f"`health_query` failed: {error}") from error
    if points.get_column("host").has_nulls():
        labels = " or ".join(scope.host_labels)
        raise SourceError(f"`health_query` gives a series with no host label. Make it keep {labels}.")
    risk = pl.col("value") * (1 if server.health_higher_is == "riskier" else -1)
    return points.filter(risk.is_finite()).group_by("host", "time").agg(score=risk.max())


def _count_gpus(client: Client, span: Span) -> int:
    """The most GPU series at a few times across the span."""

    def count(time: datetime, over: timedelta) -> int:
        scope = Scope(client, (time - over, time))
        queries = (f"count({ranged('last', name, over)})" for name in scope.heartbeats)
        return int(max((scope.at(query, time).get_column("value").sum() for query in queries), default=0))

    start, end = span
    times = [start + DAY, start + (end - start) / 2, end] if end - start > DAY else [end]
    counts = [0]
    for time in times:
        with suppress(TooSlowError):  # the window of that time will show whether it can be read
            counts.append(count(time, HOUR) or count(time, DAY))
    return max(counts)
