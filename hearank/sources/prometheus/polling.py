"""A refresh's look at a server: the failure series and the hosts' liveness, over the last few minutes.

The server answers with the few GPUs whose series moved, and those are then read as an ingest reads them. So both find
the same changes, and the store keeps each once.
"""

from collections.abc import Iterator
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
from hearank.sources.prometheus.liveness.pulse import newest_sample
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


def read_failures(server: ServerSettings, poll: Request) -> Iterator[Batch]:
    (start, end), signals = poll.span, poll.signals or frozenset()
    metrics = [metric for metric in ERROR_METRICS if metric.signal in signals]
    with Client(server) as client:
        scope, roster = _remembered(client, poll)
        # An exporter publishes some metrics only from the first error on.
        unseen = [name for one in metrics if scope and not scope.having(one.names) for name in one.names]
        unseen += [name for name in HEARTBEATS if scope and not scope.having([name])]  # an upgrade renames them
        if not scope or has_samples(scope, start, end, unseen):
            scope, roster = Scope(client, (start - HOUR, end)), None
        if not scope.metrics:
            said = f"{server.url} has no GPU metrics since {format_time(start)}, so no new failure can be seen there."
            nothing = Diagnostic("source.no-metrics", "warning", Subject("source", server.key), said)
            yield Batch((start, start), diagnostics=(nothing,))
            return
        pieces = _pieces(poll.span)
        for span in pieces:
            found = [
                *(read_recent_changes(scope, metric, span) for metric in metrics if scope.having(metric.names)),
                *(read_recent_series(scope, name, span) for name in server.series if SITE_SIGNAL + name in signals),
            ]
            reached, bookmark = span[1], None
            if memory := poll.memory:
                if len(pieces) > 1 or not (roster and roster.heartbeats):
                    roster = take_roster(scope, span, memory)
                    bookmark = msgspec.json.encode(_Bookmark(span[1], scope.names, roster)).decode()
                newest = newest_sample(scope, roster.heartbeats, end) if span[1] == end else span[1]
                # The next poll goes on from where a server that lags had got to.
                reached = span[1] if newest and span[1] - newest <= roster.slot else max(span[0], newest or span[0])
                margin = -_READ_BEFORE if span[0] == start else timedelta(0)
                seen, roll_call = (
                    (span[0], reached if reached > span[0] else span[1]),
                    bool(bookmark) and span[1] == end,
                )
                found.append(read_liveness(scope, roster, seen, memory, roll_call=roll_call, margin=margin))
            yield Batch((span[0], reached), changes=pl.concat([CHANGES.to_frame(), *found]), bookmark=bookmark)


def _remembered(client: Client, poll: Request) -> tuple[Scope | None, Roster | None]:
    known = msgspec.json.decode(poll.bookmark, type=_Bookmark) if poll.bookmark else None
    fresh = known and known.time <= poll.span[1] < known.time + HOUR
    return (Scope(client, poll.span, names=known.names), known.roster) if known and fresh else (None, None)


def _pieces(span: Span) -> list[Span]:
    """After a pause there may be days to catch up on."""
    return list(cut_span(span, HOUR)) if span[1] - span[0] > HOUR else [span]
