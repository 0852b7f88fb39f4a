"""Host metadata: the inventory's fields as categories, and the hardware's age."""

import polars as pl

from hearank.core import DAY_SECONDS
from hearank.features.index import INTERVAL, NOW, Index
from hearank.features.spec import FeatureSpec


def metadata(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    service_intervals = index.service_intervals
    started = pl.when(pl.col("in_service_from").is_not_null()).then("time")
    return queries.select(
        age_days=(NOW - service_intervals.value(started, INTERVAL)) / DAY_SECONDS,
        hardware_changes=service_intervals.total(pl.col("one"), INTERVAL) - 1,
        gpus=service_intervals.value(pl.col("gpus"), INTERVAL),
        **{
            f"field.{name}": service_intervals.value(index.field(name).cast(pl.Categorical), INTERVAL)
            for name in spec.fields
        },
    )
