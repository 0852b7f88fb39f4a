"""How long GPUs overheated. A change of the thermal watch says only when they began to."""

from datetime import timedelta

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.monitoring import CHANGES
from hearank.sources.prometheus.catalogue import HEALTH_STATUS
from hearank.sources.prometheus.exporters import HEALTH_FAIL
from hearank.sources.prometheus.scope import Scope, ranged

_LATELY = timedelta(minutes=15)


def read_overheating(scope: Scope, hours: Span) -> pl.DataFrame:
    """A change at the end of each hour at whose start and end a GPU's thermal watch was raised."""
    names = [name for name in scope.having(HEALTH_STATUS.names) if not scope.row(name).check]
    if not (names and hours[0] < hours[1]):
        return CHANGES.to_frame()
    by = scope.by_gpu()
    at_end, at_start = (
        " or ".join(f"max by {by} (0 < {ranged('last', name, _LATELY, before)} <= {HEALTH_FAIL})" for name in names)
        for before in (timedelta(0), HOUR)
    )
    query = scope.filtered(f"({at_end}) and ({at_start})", ['health_watch=~"(?i)thermal"'])
    hot = scope.hourly(query, hours).drop_nulls("host").unique(["host", "gpu", "time"], maintain_order=True)
    words = {"signal": "overheating", "reading": HEALTH_STATUS.names[0], "detail": "Overheating for an hour"}
    said = {column: pl.lit(text) for column, text in words.items()}
    changes = hot.with_columns(**said, xid=0, value=1, since="time", dated=True, category=None)
    return changes.select(list(CHANGES)).cast(CHANGES)
