"""Boots, and signs of life, from node-exporter."""

from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR, Span
from hearank.core.spans import cut_span
from hearank.domain.liveness import BOOT, BOOT_JITTER
from hearank.domain.records import TIME
from hearank.sources.prometheus.client import point_frame
from hearank.sources.prometheus.liveness.catalogue import BOOT_TIME
from hearank.sources.prometheus.liveness.roster import Roster, exporter_labels, grouping, machines, node_exporters
from hearank.sources.prometheus.scope import FILTER, Scope, ranged

_SAMPLES = pl.Schema({"host": pl.String(), "machine": pl.String(), "time": TIME, "value": pl.Float64()})
_PIECE = 6 * HOUR  # a host that boots has this much of its series read
_MANY = 50
_LATEST_BOOT = 1e10  # in seconds. A larger value is garbage


def read_boots(scope: Scope, roster: Roster, span: Span) -> pl.DataFrame:
    found = [_SAMPLES.to_frame().with_columns(since="time")]
    if scope.having_beside([BOOT_TIME]):
        pieces = cut_span(span, _PIECE) if span[1] - span[0] > _PIECE else [span]
        found += [_boots(scope, roster, piece) for piece in pieces]
    return pl.concat(found).select("host", "time", "since", "value", signal=pl.lit(BOOT))


def boot_samples(scope: Scope, roster: Roster, names: list[str], span: Span) -> pl.DataFrame:
    """The boot times of the GPU hosts among the machines that have these names."""
    selecting = ["instance"] if "instance" in scope.labels else exporter_labels(scope)
    batches = scope.labelled(selecting, names if scope.having_beside([BOOT_TIME]) else [], 1)
    found = [_SAMPLES.to_frame(), *(_samples(scope, roster, matcher, span) for among in batches for matcher in among)]
    usable = pl.col("host").is_not_null() & pl.col("value").is_between(1, _LATEST_BOOT)
    return pl.concat(found).filter(usable).unique().sort("time")


def unreachable(scope: Scope, roster: Roster, at: datetime, lately: timedelta) -> set[str]:
    """The GPU hosts with a target of which every scrape has failed."""
    labels = exporter_labels(scope)
    query = scope.beside(f"max by {grouping(scope, labels)} ({ranged('max', 'up', lately)}) == 0")
    return {host for one in machines(scope, scope.client.instant(query, at), labels) if (host := roster.host(*one))}


def _samples(scope: Scope, roster: Roster, matcher: str, span: Span) -> pl.DataFrame:
    if not (series := scope.client.samples(scope.beside(BOOT_TIME + FILTER, [matcher]), *span)):
        return _SAMPLES.to_frame()
    # The roster may be an hour old, and addresses change. So each machine is asked again for its kernel's name.
    fuller = {(cluster, *names[-1:]): names for cluster, names in node_exporters(scope, span, [matcher])}
    owners = [
        (roster.host(cluster, fuller.get((cluster, *names[-1:]), names)), " ".join([cluster, *names]))
        for cluster, names in machines(scope, series, exporter_labels(scope))
    ]
    points = point_frame(series)
    named = pl.DataFrame(owners, {"host": pl.String, "machine": pl.String}, orient="row")
    return named[points["series"]].hstack(points.select("time", "value"))


def _boots(scope: Scope, roster: Roster, span: Span) -> pl.DataFrame:
    # After a gap of the server, every machine seems new until it is compared with its samples before that.
    if len(suspects := _suspects(scope, span, 2 * roster.slot)) > _MANY:
        suspects = _suspects(scope, span, HOUR)
    samples = boot_samples(scope, roster, suspects, (span[0] - HOUR, span[1]))
    time, value = pl.col("time"), pl.col("value")
    since, former = (pl.when(time.diff() <= HOUR).then(one.shift()).over("machine") for one in (time, value))
    # A boot moves the boot time on by all of the time that the host was up. A clock that is set moves it by far less.
    is_later = value - former > pl.max_horizontal(BOOT_JITTER, (since.dt.epoch("s") - former) / 2)
    is_recent = time.dt.epoch("s") - value < scope.server.lookback.total_seconds()
    return samples.with_columns(since=since).filter(is_later.fill_null(is_recent), time >= span[0])


def _suspects(scope: Scope, span: Span, reach: timedelta) -> list[str]:
    """The machines that have a recent boot time in the span, which they did not have within reach before it."""
    (start, end), labels = span, exporter_labels(scope)
    by, oldest = grouping(scope, labels), (start - scope.server.lookback).timestamp()
    lately = f"(max by {by} ({ranged('max', BOOT_TIME, end - start)}) > {oldest:.0f})"
    before = f"max by {by} ({ranged('last', BOOT_TIME, reach, before=end - start)})"
    series = scope.client.instant(scope.beside(f"{lately} unless {lately} - {before} <= {BOOT_JITTER}"), end)
    return [name for _, names in machines(scope, series, labels) for name in names[-1:]] if series else []
