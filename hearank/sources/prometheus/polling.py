"""A refresh's look at a server: the failure series and the hosts' liveness, over the last few minutes.

The server answers with the few GPUs whose series moved, and those are then read as an ingest reads them. So both find
the same changes, and the store keeps each once.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

import msgspec
import polars as pl

from hearank.core import HOUR, Diagnostic, Span, Subject, format_time
from hearank.core.spans import cut_span
from hearank.domain.monitoring import CHANGES, SITE_SIGNAL, Batch
from hearank.settings.prometheus import ServerSettings
from hearank.sources.prometheus.catalogue import ERROR_METRICS, HEARTBEATS
from hearank.sources.prometheus.changes import read_recent_changes
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.degradation.reading import Watch, watch_over
from hearank.sources.prometheus.liveness.darkness import read_unheard
from hearank.sources.prometheus.liveness.pulse import newest_samples
from hearank.sources.prometheus.liveness.reading import read_liveness, take_roster
from hearank.sources.prometheus.liveness.roster import Roster
from hearank.sources.prometheus.scope import Names, Scope
from hearank.sources.prometheus.site_series import read_recent_series
from hearank.sources.prometheus.windows import has_samples
from hearank.sources.protocol import Request

_READ_BEFORE = timedelta(minutes=4)  # at least, of the start of a poll


class _Bookmark(msgspec.Struct):
    """What the server's index said, and which hosts it had, which is believed for an hour."""

    time: datetime
    names: Names
    roster: Roster | None = None
    watch: Watch | None = None


def read_failures(server: ServerSettings, poll: Request) -> Iterator[Batch]:
    (start, end), signals = poll.span, poll.signals or frozenset()
    metrics = [metric for metric in ERROR_METRICS if metric.signal in signals]
    with Client(server) as client:
        scope, roster = _remembered(client, poll)
        # An exporter publishes some metrics only from the first error on.
        unseen = [name for one in metrics if scope and not scope.having(one.names) for name in scope.lacking(one.names)]
        unseen += scope.lacking(HEARTBEATS) if scope else []  # an upgrade renames them
        if not scope or has_samples(scope, start, end, unseen):
            scope, roster = Scope(client, (start - HOUR, end)), None
        if not scope.metrics:
            said = f"{server.url} has no GPU metrics since {format_time(start)}, so no new failure can be seen there."
            nothing = Diagnostic("source.no-metrics", "warning", Subject("source", server.key), said)
            unheard = read_unheard(scope, Roster([], []), {}, end, poll.memory, after_a_pause=True)
            yield Batch((start, start), diagnostics=(nothing,), unheard=unheard)
            return
        kept = _decoded(poll)
        for span in _pieces(poll.span):
            found = [
                *(read_recent_changes(scope, metric, span) for metric in metrics if scope.having(metric.names)),
                *(read_recent_series(scope, name, span) for name in server.series if SITE_SIGNAL + name in signals),
            ]
            batch = Batch(span, changes=pl.concat([CHANGES.to_frame(), *found]))
            # Hosts come and go during a pause, so each of its pieces has its own roster.
            batch = _with_liveness(batch, scope, roster if span == poll.span else None, poll)
            batch, kept = _with_degradation(batch, scope, kept, poll)
            yield batch


def polled_watch(request: Request) -> Watch | None:
    return known.watch if (known := _decoded(request)) and not request.again else None


def _with_liveness(batch: Batch, scope: Scope, roster: Roster | None, poll: Request) -> Batch:
    (start, end), bookmark = batch.span, None
    if not (roster and roster.heartbeats):
        roster = take_roster(scope, batch.span, poll.memory)
        bookmark = msgspec.json.encode(_Bookmark(end, scope.names, roster)).decode()
    reached, unheard = end, None
    if end == poll.end:
        # A server that lags is read up to where it has got, and the next poll goes on from there.
        newest_of = newest_samples(scope, roster.heartbeats, end)
        newest = max(newest_of.values(), default=start)
        reached = max(start, newest) if end - newest > roster.slot else end
        unheard = read_unheard(scope, roster, newest_of, end, poll.memory, after_a_pause=start > poll.span[0])
    # The first poll may be of a store that an older release filled, which knew of no silence.
    roll_call = bool(bookmark) and end == poll.end and not ((known := _decoded(poll)) and known.roster)
    margin = -_READ_BEFORE if start == poll.start else timedelta(0)
    span = start, reached if reached > start else end
    found = read_liveness(scope, roster, span, poll.memory, margin=margin, roll_call=roll_call)
    return Batch((start, reached), changes=pl.concat([batch.changes, found]), bookmark=bookmark, unheard=unheard)


def _with_degradation(
    batch: Batch, scope: Scope, kept: _Bookmark | None, poll: Request
) -> tuple[Batch, _Bookmark | None]:
    """`kept` is the bookmark that the store has. The batch has one if it took a new roster."""
    latest = msgspec.json.decode(batch.bookmark, type=_Bookmark) if batch.bookmark else kept
    if not (latest and latest.roster):
        return batch, latest
    batch, watch = watch_over(batch, scope, latest.roster, poll.memory, kept.watch if kept else None)
    latest = msgspec.structs.replace(latest, watch=watch)
    bookmark = None if latest == kept else msgspec.json.encode(latest).decode()
    return replace(batch, bookmark=bookmark), latest


def _decoded(poll: Request) -> _Bookmark | None:
    return msgspec.json.decode(poll.bookmark, type=_Bookmark) if poll.bookmark else None


def _remembered(client: Client, poll: Request) -> tuple[Scope | None, Roster | None]:
    if (known := _decoded(poll)) and known.time <= poll.end < known.time + HOUR:
        return Scope(client, poll.span, names=known.names), known.roster
    return None, None


def _pieces(span: Span) -> list[Span]:
    """After a pause there may be days to catch up on."""
    return list(cut_span(span, HOUR)) if span[1] - span[0] > HOUR else [span]
