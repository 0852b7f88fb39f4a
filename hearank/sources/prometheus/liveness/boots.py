"""Boots, and signs of life, from node-exporter."""

from datetime import timedelta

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


def read_boots(scope: Scope, roster: Roster, span: Span) -> pl.DataFrame:
    found = [_SAMPLES.to_frame().with_columns(since="time")]
    if scope.having_beside([BOOT_TIME]):
        pieces = cut_span(span, _PIECE) if span[1] - span[0] > _PIECE else [span]
        found += [_boots(scope, roster, piece) for piece in pieces]
    return pl.concat(found).select("host", "time", "since", "value", signal=pl.lit(BOOT))


def boot_samples(scope: Scope, roster: Roster, names: list[str], span: Span) -> pl.DataFrame:
    """The boot times of the GPU hosts among the machines that have these names."""
    found, labels = [_SAMPLES.to_frame()], exporter_labels(scope)
    selecting = ["instance"] if "instance" in scope.labels else labels
    for metric in scope.having_beside([BOOT_TIME]):
        for matcher in (one for among in scope.labelled(selecting, names, 1) for one in among):
            if not (series := scope.client.samples(scope.beside(metric + FILTER, [matcher]), *span)):
                continue
            # The roster may be an hour old, and addresses change.
            fuller = {(cluster, *own[-1:]): own for cluster, own in node_exporters(scope, span, [matcher])}
            named = [
                (cluster, fuller.get((cluster, *own[-1:]), own)) for cluster, own in machines(scope, series, labels)
            ]
            owners = pl.DataFrame(
                [(roster.host(*one), str(one)) for one in named], dict(list(_SAMPLES.items())[:2]), orient="row"
            )
            points = point_frame(series)
            found.append(owners[points["series"]].hstack(points.select("time", "value")))
    return (
        pl.concat(found).filter(pl.col("host").is_not_null(), pl.col("value").is_between(1, 1e10)).unique().sort("time")
    )


def _boots(scope: Scope, roster: Roster, span: Span) -> pl.DataFrame:
    (start, end), labels, lookback = span, exporter_labels(scope), scope.server.lookback
    by, (metric, *_) = grouping(scope, labels), scope.having_beside([BOOT_TIME])
    lately = f"max by {by} ({ranged('max', metric, end - start)}) > {(start - lookback).timestamp():.0f}"
    before = f"max by {by} ({ranged('last', metric, 2 * roster.slot, before=end - start)})"
    query = f"({lately}) unless (({lately}) - {before} <= {BOOT_JITTER})"
    suspects = machines(scope, scope.client.instant(scope.beside(query), end), labels)
    samples = boot_samples(scope, roster, [name for _, names in suspects for name in names[-1:]], (start - HOUR, end))
    time, value = pl.col("time"), pl.col("value")
    since, former = (pl.when(time.diff() <= HOUR).then(one.shift()).over("machine") for one in (time, value))
    # A boot moves the boot time on by all of the time that the host was up. A clock that is set moves it by far less.
    is_later = value - former > pl.max_horizontal(BOOT_JITTER, (since.dt.epoch("s") - former) / 2)
    is_recent = time.dt.epoch("s") - value < lookback / timedelta(seconds=1)
    return samples.with_columns(since=since, new=is_later.fill_null(is_recent)).filter("new", time >= start).drop("new")
