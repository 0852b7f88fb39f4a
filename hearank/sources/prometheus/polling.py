"""A refresh's look at a server: the failure series alone, over the last few minutes.

The server answers with the few GPUs whose series moved, and those are then read as an ingest reads them. So both find
the same changes, and the store keeps each once.
"""

from collections.abc import Iterator
from datetime import datetime

import msgspec
import polars as pl

from hearank.core import HOUR, Diagnostic, Span, Subject, format_time
from hearank.core.spans import cut_span
from hearank.domain.monitoring import CHANGES, SITE_SIGNAL, Batch
from hearank.settings.prometheus import ServerSettings
from hearank.sources.prometheus.catalogue import ERROR_METRICS
from hearank.sources.prometheus.changes import read_recent_changes
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.scope import Names, Scope
from hearank.sources.prometheus.site_series import read_recent_series
from hearank.sources.prometheus.windows import has_samples
from hearank.sources.protocol import Request


class _Bookmark(msgspec.Struct):
    """What the server's index said, which is believed for an hour."""

    time: datetime
    names: Names


def read_failures(server: ServerSettings, poll: Request) -> Iterator[Batch]:
    (start, end), signals = poll.span, poll.signals or frozenset()
    metrics = [metric for metric in ERROR_METRICS if metric.signal in signals]
    with Client(server) as client:
        scope, bookmark = _remembered(client, poll), None
        # An exporter publishes some metrics only from the first error on.
        unseen = [name for one in metrics if scope and not scope.having(one.names) for name in one.names]
        if not scope or has_samples(scope, start, end, unseen):
            scope = Scope(client, (start - HOUR, end))
            bookmark = msgspec.json.encode(_Bookmark(end, scope.names)).decode()
        if not scope.metrics:
            said = f"{server.url} has no GPU metrics since {format_time(start)}, so no new failure can be seen there."
            nothing = Diagnostic("source.no-metrics", "warning", Subject("source", server.key), said)
            yield Batch((start, start), diagnostics=(nothing,))
            return
        for span in _pieces(poll.span):
            found = [
                *(read_recent_changes(scope, metric, span) for metric in metrics if scope.having(metric.names)),
                *(read_recent_series(scope, name, span) for name in server.series if SITE_SIGNAL + name in signals),
            ]
            yield Batch(span, changes=pl.concat([CHANGES.to_frame(), *found]), bookmark=bookmark)
            bookmark = None


def _remembered(client: Client, poll: Request) -> Scope | None:
    known = msgspec.json.decode(poll.bookmark, type=_Bookmark) if poll.bookmark else None
    fresh = known and known.time <= poll.span[1] < known.time + HOUR
    return Scope(client, poll.span, names=known.names) if known and fresh else None


def _pieces(span: Span) -> list[Span]:
    """After a pause there may be days to catch up on."""
    return list(cut_span(span, HOUR)) if span[1] - span[0] > HOUR else [span]
