"""The moments at which a series that the site has named rose. The server finds them, so only they are sent."""

from datetime import timedelta
from typing import Any

import polars as pl

from hearank.core import SourceError, Span
from hearank.core.times import EPOCH
from hearank.domain.monitoring import CHANGES, SITE_SIGNAL
from hearank.settings.prometheus import SeriesSettings
from hearank.sources.prometheus.naming import Naming
from hearank.sources.prometheus.scope import Scope

_STEP = timedelta(minutes=1)
_PACE = timedelta(minutes=10)
# A series is compared with its last value within this. Any longer silence of a whole host shows in its sightings.
_MEMORY = "2h"
# These say where a series comes from, and nothing of what is wrong.
_PLUMBING = ("__name__", "job", "instance", "namespace", "pod", "container", "endpoint", "service")
_LONGEST_DETAIL = 200


def read_site_series(scope: Scope, span: Span) -> pl.DataFrame:
    """The changes in a span, both ends included."""
    found = (_changes(scope, name, series, span) for name, series in scope.server.series.items())
    return pl.concat([CHANGES.to_frame(), *found])


def read_recent_series(scope: Scope, name: str, span: Span) -> pl.DataFrame:
    """The same changes of one series. Its last hours are looked at only if it has risen since the minute before."""
    series, (start, end) = scope.server.series[name], span
    value, minutes = _value(series), (start - (start - EPOCH) % _STEP, end)
    if find_points(scope, name, f"({value} > 0) unless {value} <= {_before(value, '1m')}", minutes).is_empty():
        return CHANGES.to_frame()
    return _changes(scope, name, series, (start - (start - EPOCH) % _PACE, end))


def find_set(scope: Scope, name: str, span: Span) -> pl.DataFrame:
    """The points at which a named flag is 1, from the start of the span's first minute."""
    minutes = span[0] - (span[0] - EPOCH) % _STEP, span[1]
    return find_points(scope, name, f"{_value(scope.server.series[name])} == 1", minutes)


def find_points(scope: Scope, name: str, query: str, span: Span) -> pl.DataFrame:
    """The value of a query about a named series at each minute of a span, with its `host`, `gpu` and `detail`."""
    naming, setting = _naming(scope, scope.server.series[name]), f"[prometheus.series.{name}]"
    try:
        series = scope.client.steps(query, *span, _STEP)
    except SourceError as error:
        raise SourceError(f"The query of {setting} failed: {error}") from error
    points = scope.frame([_with_detail(name, one, naming) for one in series], ["detail"], naming)
    if points.get_column("host").has_nulls():
        labels = " or ".join(naming.host_labels)
        raise SourceError(f"{setting} gives a series with no host label. Make it keep {labels}, or set `host_label`.")
    return points.rename({"label.detail": "detail"})


def _changes(scope: Scope, name: str, series: SeriesSettings, span: Span) -> pl.DataFrame:
    value = _value(series)
    is_set, gpu = f"({value} > 0)", _naming(scope, series).by_gpu()
    rose = f"{is_set} > {_before(value)}"
    # A series that was set under other labels, such as an earlier pod's, is not new.
    appeared = f"{is_set} unless {_before(value)} unless on {gpu} {_before(is_set)}"
    changes = pl.concat(
        [
            find_points(scope, name, rose, span).with_columns(since=pl.col("time") - _STEP, dated=True),
            # Whether its host was being watched before then is for the store's sightings to tell.
            find_points(scope, name, appeared, span).with_columns(since=None, dated=False),
        ]
    )
    changes = changes.with_columns(signal=pl.lit(SITE_SIGNAL + name), xid=0, reading=pl.lit(name), category=None)
    first_in_slot = pl.struct("host", "gpu", pl.col("time").dt.truncate(_PACE)).is_first_distinct()
    return changes.select(list(CHANGES)).cast(CHANGES).sort("time", ~pl.col("dated"), "detail").filter(first_in_slot)


def _value(series: SeriesSettings) -> str:
    return f"(\n{series.query}\n)"  # on lines of its own, since it may end in a comment


def _before(query: str, memory: str = _MEMORY) -> str:
    return f"last_over_time({query}[{memory}:{_STEP.seconds}s] offset {_STEP.seconds}s)"


def _naming(scope: Scope, series: SeriesSettings) -> Naming:
    return Naming(scope.server, scope.labels, series.host_label or scope.server.host_label)


def _with_detail(name: str, one: dict[str, Any], naming: Naming) -> dict[str, Any]:
    unsaid = {*_PLUMBING, *naming.naming_labels, *naming.uuid_labels}
    said = " ".join(f"{label}={value}" for label, value in sorted(one["metric"].items()) if label not in unsaid)
    return one | {"metric": one["metric"] | {"detail": f"{name}: {said}"[:_LONGEST_DETAIL] if said else name}}
