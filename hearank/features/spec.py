"""Which features a model uses. It is chosen from the training history and stored with the weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from hearank.domain.aliases import holds_aliases
from hearank.domain.records import METADATA_PREFIX, metadata_columns
from hearank.history.fleet import History

MAX_CATEGORIES = 12
MAX_FIELDS = 16


@dataclass(frozen=True)
class FeatureSpec:
    groups: Sequence[str]
    categories: Sequence[str] = ()  # of failure, each with features of its own
    fields: Sequence[str] = ()  # of metadata, each dividing the fleet into cohorts
    metrics: Sequence[str] = ()  # of telemetry
    neighbourhood: str = "rack"  # the field that makes hosts neighbours


def choose_spec(history: History, groups: Sequence[str]) -> FeatureSpec:
    frequent = (
        history.failures.filter(flapping=False)
        .group_by("category")
        .len()
        .sort("len", "category", descending=[True, False])
    )
    metrics = history.telemetry.select(pl.col("metric").unique().sort()) if "telemetry" in groups else None
    fields = _cohort_fields(history.service_intervals, history.attributes)
    return FeatureSpec(
        groups=tuple(groups),
        categories=tuple(sorted(frequent["category"].head(MAX_CATEGORIES))),
        fields=fields,
        metrics=() if metrics is None else tuple(metrics.collect()["metric"]),
        neighbourhood=next((level for level in ("rack", *history.topology) if level in fields), "rack"),
    )


def _cohort_fields(service_intervals: pl.DataFrame, attributes: pl.DataFrame) -> tuple[str, ...]:
    """The fields that group hosts, coarsest first. A constant groups nothing, and neither does a serial number."""
    most = max(service_intervals["host"].n_unique() // 2, 2)
    # A driver that has been rolled back still explains the failures of its time.
    ever = dict(attributes.drop_nulls("value").group_by("field").agg(pl.n_unique("value")).iter_rows())
    levels = sorted(
        (max(service_intervals.get_column(name).n_unique(), ever.get(name, 0)), name)
        for name in metadata_columns(service_intervals)
        if not holds_aliases(name)
    )
    return tuple(name.removeprefix(METADATA_PREFIX) for count, name in levels if 1 < count <= most)[:MAX_FIELDS]
