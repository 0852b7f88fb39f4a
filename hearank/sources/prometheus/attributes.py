"""Hosts' drivers and VBIOS, from labels that come with their GPUs' presence, and their kernels, from node-exporter."""

import logging

import polars as pl

from hearank.core import HOUR, Span, floor_hour
from hearank.sources.connection import TooLargeError
from hearank.sources.prometheus.client import label_frame, point_frame
from hearank.sources.prometheus.exporters import DCGM
from hearank.sources.prometheus.liveness.catalogue import UNAME
from hearank.sources.prometheus.liveness.roster import Roster, exporter_labels, grouping, machines
from hearank.sources.prometheus.scope import Scope, ranged

log = logging.getLogger(__name__)

ATTRIBUTE = "attribute."  # and its field: a column of presence
_KERNEL, _RELEASE = "kernel", "release"
_VERSION = r"^[\w.+~ -]{0,80}[0-9][\w.+~ -]{0,80}$"  # which no exporter's marker for "no value" is


def attribute_labels(scope: Scope) -> dict[str, list[str]]:
    """The labels that may hold each field. What `metadata` maps, by field or by label, is left to it."""
    mapped, found = scope.server.metadata, dict[str, list[str]]()
    for one in scope.exporters:
        for field, labels in (("driver", one.drivers), ("vbios", one.vbioses)):
            # VictoriaMetrics's index omits names with capitals.
            found.setdefault(field, []).extend(label for label in labels if one is DCGM or scope.naming.indexed(label))
    return {
        field: list(dict.fromkeys(labels))
        for field, labels in found.items()
        if labels and field not in mapped and set(labels).isdisjoint(mapped.values())
    }


def with_attributes(presence: pl.DataFrame, scope: Scope, span: Span) -> pl.DataFrame:
    def version(label: str) -> pl.Expr:
        return pl.when(pl.col(f"label.{label}").str.contains(_VERSION)).then(f"label.{label}")

    presence = presence.with_columns(
        pl.coalesce(map(version, labels)).alias(ATTRIBUTE + field) for field, labels in attribute_labels(scope).items()
    )
    start, end = span[0], floor_hour(span[1])
    if presence.is_empty() or end <= start or _KERNEL in scope.server.metadata or not scope.having_beside([UNAME]):
        return presence
    labels = exporter_labels(scope)
    query = f"count by {grouping(scope, [*labels, _RELEASE])} ({ranged('count', UNAME, HOUR)})"
    try:
        series = scope.client.steps(scope.beside(query), start + HOUR, end, HOUR)
    except TooLargeError as error:
        log.info("Kernels' versions were not read: %s", error)
        return presence
    roster = Roster([], [])
    roster.add_gpu_hosts(scope, presence.unique(["host", "cluster"]))
    hosts = pl.Series("host", [roster.host(*machine) for machine in machines(scope, series, labels)], pl.String)
    kernels = (
        point_frame(series)
        .join(label_frame(series, [_RELEASE]).with_columns(hosts), on="series")
        .group_by("host", "time")
        .agg(version(_RELEASE).max().alias(ATTRIBUTE + _KERNEL))
    )
    return presence.join(kernels, on=["host", "time"], how="left", maintain_order="left")
