"""Finding the moments at which error metrics changed.

The server says which GPUs may have changed in a window, and only their raw samples are read, with the samples before
them. So the answer depends on the server's data alone, never on where windows begin or on what was read before.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR, Span
from hearank.core.times import EPOCH
from hearank.domain.monitoring import CHANGES
from hearank.sources.prometheus import timelines
from hearank.sources.prometheus.catalogue import ERROR_METRICS, ErrorMetric, Kind
from hearank.sources.prometheus.scope import Scope, ranged

_SECOND = timedelta(seconds=1)
_LOOKBACK_GROWTH = 6
_MANY_BACK = 5000  # GPUs, beyond which one query of the fleet is cheaper than naming them
_BRIEF_CONTEXT = timedelta(minutes=5)  # Prometheus itself forgets a series that is silent for longer
_Suspects = Callable[[Scope, ErrorMetric, str, timedelta], str]


def read_changes(scope: Scope, span: Span, *, begins_record: bool) -> pl.DataFrame:
    """The changes in a span, both ends included. Where a record begins, also what was set already."""
    found = [CHANGES.to_frame()]
    for metric in ERROR_METRICS:
        if scope.having(metric.names):
            whole = span[0], span[1] + _SECOND
            returned = _left_while_set(scope, metric, whole) if metric.kind is Kind.FLAG else []
            found += _changes(scope, metric, whole, _suspects, returned)
            if begins_record and metric.kind is not Kind.WINDOWED:
                found.append(already_set(scope, metric, span[0]))
    return pl.concat(found)


def read_recent_changes(scope: Scope, metric: ErrorMetric, span: Span) -> pl.DataFrame:
    """The same changes, for a server that is asked every minute."""
    suspects = _recent_suspects if span[1] - span[0] + _BRIEF_CONTEXT < timelines.CLEARED_AFTER else _suspects
    return pl.concat([CHANGES.to_frame(), *_changes(scope, metric, (span[0], span[1] + _SECOND), suspects)])


def read_samples(scope: Scope, name: str, among: list[str], span: Span, labels: Sequence[str] = ()) -> pl.DataFrame:
    return timelines.as_watch(scope.row(name).check, scope.samples([name], among, span, [*labels, *timelines.LABELS]))


def _changes(
    scope: Scope, metric: ErrorMetric, span: Span, query_for: _Suspects, more: Iterable[pl.DataFrame] = ()
) -> Iterator[pl.DataFrame]:
    queries = [query_for(scope, metric, name, span[1] - span[0]) for name in scope.having(metric.names)]
    suspects = pl.concat([*(scope.at(query, span[1]) for query in queries), *more])
    # Only a slot's first change is kept, so a slot is read from its start.
    start, end = span[0] - (span[0] - EPOCH) % metric.pace, span[1]
    heartbeats = _other_heartbeats(scope, metric) if metric.signal == "xid" else []
    for among in scope.matchers(suspects, (end - start + HOUR) / HOUR):
        samples, beats = list[pl.DataFrame](), []
        reach, read_from = timelines.CONTEXT, end
        while True:
            piece = (start - reach, read_from)
            samples += (read_samples(scope, name, among, piece) for name in scope.having(metric.names))
            beats.append(scope.samples(heartbeats, among, piece))
            rises = timelines.find_rises(metric, pl.concat(samples), pl.concat(beats), start, scope.server.lookback)
            if reach >= scope.server.lookback or rises.get_column("certain").all():
                break
            # A GPU that is back from a silence is compared with its last sample before that silence.
            reach, read_from = min(reach * _LOOKBACK_GROWTH, scope.server.lookback), piece[0]
        yield timelines.as_changes(metric, rises.filter("rise"))


def _suspects(scope: Scope, metric: ErrorMetric, name: str, length: timedelta) -> str:
    """PromQL for the GPUs whose metric may have got worse. Too many only cost time."""
    by, whole = scope.by_gpu("xid", "health_watch"), length + timelines.CONTEXT
    is_set = f"max by {by} ({ranged('avg' if scope.row(name).check else 'max', name, length)} {_unwell(scope, name)})"
    if metric.kind is Kind.WINDOWED:
        return is_set
    clauses = [
        f"{is_set} unless max by {by} ({ranged('count', name, timelines.CONTEXT, before=length)})",
        f"max by {by} ({ranged('max', name, whole)} > 0) != min by {by} ({ranged('min', name, whole)})",
    ]
    if metric.kind is Kind.STATUS and not scope.row(name).check:
        codes = f"count by {scope.by_gpu(*timelines.HEALTH_LABELS)} ({ranged('count', name, whole)})"
        clauses.append(f"count by {by} ({codes}) > 1 and {is_set}")
    if metric.signal == "xid":
        # The series may have vanished and come back with the same value, as it does around a reboot.
        gpu, own = scope.by_gpu(), f"sum by {by} ({ranged('count', name, whole)}) and {is_set}"
        if others := _other_heartbeats(scope, metric):
            beats = " or ".join(f"sum by {gpu} ({ranged('count', other, whole)})" for other in others)
            clauses.append(f"({own}) < on {gpu} group_left() ({beats})")
    return " or ".join(f"({clause})" for clause in clauses)


def _left_while_set(scope: Scope, metric: ErrorMetric, span: Span) -> Iterator[pl.DataFrame]:
    """The GPUs that are back from a long silence, before which a flag was set. Their reset may have cleared it."""
    by, length, lookback = scope.by_gpu(), span[1] - span[0], scope.server.lookback
    for name in scope.having(metric.names):
        lately, before = ranged("count", name, length), ranged("count", name, timelines.CONTEXT, before=length)
        back = scope.at(f"max by {by} ({lately}) unless max by {by} ({before})", span[1])
        was_set = f"max by {by} ({ranged('last', name, lookback)} > 0)"
        if back.height > _MANY_BACK:  # as where the server's record begins
            yield scope.at(was_set, span[0])
            continue
        for among in scope.matchers(back, 1):
            yield from (scope.frame(scope.client.instant(scope.filtered(was_set, [one]), span[0])) for one in among)


def _recent_suspects(scope: Scope, metric: ErrorMetric, name: str, length: timedelta) -> str:
    """The same for a few minutes, in which no series is cleared and set again, at two passes over the newest samples.

    A GPU is suspect if one of its series has not stood throughout at a level that it had just before.
    """
    if metric.kind is Kind.WINDOWED:
        return _suspects(scope, metric, name, length)
    levels = f'count_values by {scope.by_gpu("xid", *timelines.HEALTH_LABELS)} ("level", {{}} {_unwell(scope, name)})'
    lately, before = ranged("avg", name, length), ranged("last", name, _BRIEF_CONTEXT, before=length)
    return f"{levels.format(lately)} unless {levels.format(before)}"


def _unwell(scope: Scope, name: str) -> str:
    return f"!= {check.well}" if (check := scope.row(name).check) else "> 0"


def _other_heartbeats(scope: Scope, metric: ErrorMetric) -> list[str]:
    return [name for name in scope.heartbeats if scope.metrics[name] not in metric.names]


def already_set(scope: Scope, metric: ErrorMetric, start: datetime) -> pl.DataFrame:
    by = scope.by_gpu(*timelines.LABELS)
    found = []
    for name in scope.having(metric.names):
        query = f"max by {by} ({ranged('last', name, timelines.CONTEXT)} {_unwell(scope, name)})"
        found.append(timelines.as_watch(scope.row(name).check, scope.at(query, start, timelines.LABELS)))
    levels = timelines.plausible(metric, pl.concat(found).filter(pl.col("value") > 0))
    return timelines.as_changes(metric, levels.with_columns(since="time", dated=False))
