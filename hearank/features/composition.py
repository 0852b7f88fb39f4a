"""Failure composition: what kinds of failure a host has had."""

import polars as pl

from hearank.features.index import LAST, Index
from hearank.features.spec import FeatureSpec


def composition(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    failures, category = index.failures, pl.col("category")
    # An incident counts once for each category in it, from the moment that the category first shows.
    news = pl.struct("key", pl.col("opens").cum_sum(), category).is_first_distinct() & category.is_not_null()
    kinds = pl.struct("key", category).is_first_distinct() & category.is_not_null()
    return queries.select(
        kinds=failures.total(kinds, LAST),
        **{f"count.{name}": failures.total(news & (category == name), LAST) for name in spec.categories},
    )
