"""Putting the groups together. A feature's name begins with its group's, as in `recurrence.count_30d`."""

from collections.abc import Callable, Iterable

import polars as pl

from hearank.core.executors import in_background
from hearank.features.calendar import calendar
from hearank.features.cohorts import cohorts
from hearank.features.composition import composition
from hearank.features.decay import decay
from hearank.features.index import Index
from hearank.features.metadata import metadata
from hearank.features.recurrence import recurrence
from hearank.features.signs import signs
from hearank.features.site_score import site_score
from hearank.features.spec import FeatureSpec
from hearank.features.telemetry import telemetry

# Stored models find their features by these names, and by the names of the groups' columns. Neither may change.
GROUPS: dict[str, Callable[[Index, pl.DataFrame, FeatureSpec], pl.DataFrame]] = {
    "recurrence": recurrence,
    "composition": composition,
    "calendar": calendar,
    "metadata": metadata,
    "decay": decay,
    "cohorts": cohorts,
    "signs": signs,
    "health": site_score,
    "telemetry": telemetry,
}
PAPER_GROUPS = ("recurrence", "composition", "calendar", "metadata")
STANDARD_GROUPS = ("recurrence", "composition", "metadata", "decay", "cohorts", "signs")


def add_features(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    """Add `as_of`, `host` and the features to each query. Metadata fields are categories, and the rest Float32."""
    # `decay` costs as much as all the others together.
    slow = {group: in_background(GROUPS[group], index, queries, spec) for group in spec.groups if group == "decay"}
    built = {group: GROUPS[group](index, queries, spec) for group in spec.groups if group not in slow}
    columns = [
        (column if column.dtype == pl.Categorical else column.cast(pl.Float32)).alias(f"{group}.{column.name}")
        for group in spec.groups
        for column in (slow[group].result() if group in slow else built[group])
    ]
    return queries.with_columns(*index.names(), *columns)


def feature_names(rows: pl.DataFrame, groups: Iterable[str] = GROUPS) -> list[str]:
    prefixes = tuple(f"{group}." for group in groups)
    return [name for name in rows.columns if name.startswith(prefixes)]
