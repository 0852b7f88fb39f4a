"""What log sources add to a history: the events that no file or other source gave too, and the time they observed."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from hearank.core import Span, unread_spans
from hearank.domain.pulled import line_kind
from hearank.settings.logs import LogSourceSettings

# A file and a log server date one line by different clocks, and each keeps only a message's first in its minute.
_SAME_LINE = timedelta(minutes=1)
_DRAIN = ["host", "start", "source"]


def with_pulled(imported: pl.DataFrame, pulled: pl.DataFrame) -> pl.DataFrame:
    """The events of both, each once. `pulled` has a `server` too, and the hosts of both have their one name."""
    events = imported
    for own in (
        pulled.select(*imported.columns, "server")
        .sort("server", maintain_order=True)
        .partition_by("server", include_key=False)
    ):
        lines, drains = own.filter(source="log"), own.filter(source="slurm")
        # A pull knows a drain's present state, unless it has stopped and a file shows the end.
        ended = events.filter(~pl.col("open")).select(*_DRAIN, open=True)
        drains = drains.join(ended, on=[*_DRAIN, "open"], how="anti")
        events = pl.concat([events.join(drains, on=_DRAIN, how="anti"), drains, _unheard(lines, events)])
    return events if pulled.is_empty() else events.sort(pl.all())


def observed_spans(read: Sequence[Span], heard: Sequence[Span], settings: LogSourceSettings) -> list[Span]:
    """The time that was read, without the part of any silence that is too long for a quiet fleet."""
    if not settings.observes:
        return []
    alive = [(first, last + settings.silent_after) for first, last in heard]
    return [piece for span in read for piece in unread_spans(span, unread_spans(span, alive))]


def _unheard(lines: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    known = events.filter(source="log").select("start", message=line_kind(), twin=True).sort("start")
    if known.is_empty():
        return lines
    matched = (
        lines.with_columns(message=line_kind())
        .sort("start")
        .join_asof(known, on="start", by="message", strategy="nearest", tolerance=_SAME_LINE, check_sortedness=False)
    )
    return matched.filter(pl.col("twin").is_null()).select(lines.columns)
