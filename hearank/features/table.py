"""Putting the groups together. A feature's name begins with its group's, as in `recurrence.count_30d`."""

from collections.abc import Callable, Iterable

import polars as pl

from hearank.core.executors import in_background
from hearank.features.calendar import calendar
from hearank.features.cohorts import cohorts
from hearank.features.composition import composition
from hearank.features.decay import decay, unseen_decay
from hearank.features.index import Index
from hearank.features.metadata import metadata
from hearank.features.peers import peers
from hearank.features.recurrence import recurrence
from hearank.features.sign_weights import sign_weights, surveyed_weights
from hearank.features.signs import signs, unseen_signs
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
    "sign_weights": sign_weights,
    "health": site_score,
    "telemetry": telemetry,
    "peers": peers,
}
PAPER_GROUPS = ("recurrence", "composition", "calendar", "metadata")
STANDARD_GROUPS = ("recurrence", "composition", "metadata", "decay", "cohorts", "sign_weights")
# These take the whole fleet, or many readings, so they are as of the hour: some groups, and a part of some features.
_SURVEYED_GROUPS = ("cohorts", "health", "telemetry", "peers")
_SURVEYED_PARTS = {"decay": unseen_decay, "signs": unseen_signs, "sign_weights": surveyed_weights}


def add_features(
    index: Index, queries: pl.DataFrame, spec: FeatureSpec, surveyed: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Add `as_of`, `host` and the features to each query. Metadata fields are categories, and the rest Float32.

    With the queries' `surveyed_features`, the index need not hold the other hosts.
    """
    own = [name for name in spec.groups if name not in _SURVEYED_GROUPS]
    # These two cost as much as all the others.
    slow = in_background(_columns, index, queries, spec, [name for name in own if name in ("recurrence", "decay")])
    surveyed = surveyed_features(index, queries, spec) if surveyed is None else surveyed
    columns = (
        _columns(index, queries, spec, [name for name in own if name not in ("recurrence", "decay")]) | slow.result()
    )
    for part in surveyed:
        columns[part.name] = columns[part.name] + part if part.name in columns else part
    features = (
        column if column.dtype == pl.Categorical else column.cast(pl.Float32)
        for group in spec.groups
        for name, column in columns.items()
        if name.startswith(f"{group}.")
    )
    return queries.with_columns(*index.names(), *features)


def surveyed_features(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    """The part of each query's features that rests on other hosts."""
    whole = _columns(index, queries, spec, [name for name in spec.groups if name in _SURVEYED_GROUPS])
    parts = {
        f"{group}.{name}": counts
        for group in spec.groups
        if group in _SURVEYED_PARTS
        for name, counts in _SURVEYED_PARTS[group](index, queries).items()
    }
    return pl.DataFrame(whole | parts)


def _columns(index: Index, queries: pl.DataFrame, spec: FeatureSpec, groups: Iterable[str]) -> dict[str, pl.Series]:
    named = (
        column.alias(f"{group}.{column.name}") for group in groups for column in GROUPS[group](index, queries, spec)
    )
    return {column.name: column for column in named}


def feature_names(rows: pl.DataFrame, groups: Iterable[str] = GROUPS) -> list[str]:
    prefixes = tuple(f"{group}." for group in groups)
    return [name for name in rows.columns if name.startswith(prefixes)]
