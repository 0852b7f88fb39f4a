"""The raw samples of a few hosts, each around its own times."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.records import TIME
from hearank.sources.prometheus.catalogue import TELEMETRY_METRICS
from hearank.sources.prometheus.liveness.pulse import SLOTS_AROUND, Pulse
from hearank.sources.prometheus.liveness.roster import own_name
from hearank.sources.prometheus.liveness.timelines import PACE_OVER
from hearank.sources.prometheus.scope import Scope

_SLOTS_A_READ = 30
_GPUS_A_HOST = 8
# For each metric of a GPU's load, what turns it into a share. Sliced GPUs have only the engine's.
_LOADS = {
    name: scale / (100 if metric.name == "gpu_util" else 1)
    for metric in TELEMETRY_METRICS
    if metric.name in ("gpu_util", "engine_active")
    for name, scale in metric.scales.items()
}
_SAMPLES = pl.Schema(
    dict.fromkeys(("host", "cluster", "gpu", "index", "metric"), pl.String())
    | {"series": pl.Int64(), "time": TIME, "load": pl.Float64()}
)
_SINCE, _UNTIL = pl.col("since"), pl.col("until")


def read_around(scope: Scope, pulse: Pulse, labels: list[str], looks: pl.DataFrame) -> pl.DataFrame:
    """Each of the `looks` is at a `host`, which one of the `labels` names, from `since` to `until`."""
    around = SLOTS_AROUND * pulse.slot
    near = _read(scope, pulse, labels, looks.with_columns(_SINCE - around, _UNTIL + around))
    if around >= HOUR:
        return near
    # A host that has few samples there is scraped more slowly than the rest, or has been away.
    moments = looks.join(near.select("host", "time").unique(), on="host")
    counts = moments.filter(pl.col("time").is_between(_SINCE - around, _UNTIL)).unique().group_by(looks.columns).len()
    sparse = looks.join(counts.filter(pl.col("len") > PACE_OVER), on=looks.columns, how="anti")
    return pl.concat([near, _read(scope, pulse, labels, sparse.with_columns(_SINCE - HOUR, until=_SINCE - around))])


def batches(looks: pl.DataFrame, pulse: Pulse) -> Iterator[tuple[pl.DataFrame, Span]]:
    """The looks that are near in time, and a span of whole seconds that holds them."""
    size = _SLOTS_A_READ * pulse.slot
    for _, alike in looks.group_by(_SINCE.dt.truncate(size), long=size < _UNTIL - _SINCE):
        since, until = alike.select(_SINCE.min().dt.truncate("1s"), _UNTIL.max().dt.truncate("1s")).row(0)
        yield alike, (since, min(until + timedelta(seconds=1), pulse.span[1]))


def _read(scope: Scope, pulse: Pulse, labels: list[str], looks: pl.DataFrame) -> pl.DataFrame:
    found = [_SAMPLES.to_frame()]
    for alike, span in batches(looks, pulse):
        hosts = set(alike["host"])
        names, hours = {own_name(scope, host) for host in hosts}, (span[1] - span[0]) / HOUR
        for among in scope.labelled(labels, names, _GPUS_A_HOST * hours):
            for metric in dict.fromkeys([*scope.heartbeats, *scope.having(_LOADS)]):
                if (samples := scope.whole_series(metric, among, span)) is None:
                    continue
                load = pl.col("value") * pl.lit(_LOADS.get(scope.metrics[metric]), pl.Float64)
                load = pl.when(load.is_between(0, 1.01)).then(load.clip(upper_bound=1))
                samples = samples.filter(pl.col("host").is_in(hosts)).with_columns(metric=pl.lit(metric), load=load)
                found.append(samples.select(list(_SAMPLES)))
    return pl.concat(found)
