"""Failure composition: what kinds of failure a host has had."""

import polars as pl

from hearank.features.index import KEY, NEWEST, Index
from hearank.features.spec import FeatureSpec


def composition(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    failures, category = index.record.timeline, pl.col("category")
    # An incident counts once for each category in it, from the moment that the category first shows.
    code = category.cast(pl.Categorical).to_physical()
    news, kinds = failures.events.select(
        ((within * 2**32 + code).is_first_distinct() & category.is_not_null()).alias(name)
        for name, within in (("news", pl.col("opens").cum_sum()), ("kinds", KEY))
    )
    return queries.select(
        kinds=failures.total(pl.lit(kinds), NEWEST),
        **{f"count.{name}": failures.total(pl.lit(news) & (category == name), NEWEST) for name in spec.categories},
    )
