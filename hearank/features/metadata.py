"""Host metadata: the inventory's fields as categories, and the hardware's age."""

import polars as pl

from hearank.core import DAY_SECONDS
from hearank.features.index import INTERVAL, KEY, NOW, Index
from hearank.features.spec import FeatureSpec


def metadata(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    service_intervals, spans = index.service_intervals, index.spans(spec.fields)
    span = INTERVAL if spans.events.height == service_intervals.events.height else spans.row_before(KEY, NOW + 1)
    started = pl.when(pl.col("in_service_from").is_not_null()).then("time")
    return queries.select(
        age_days=(NOW - service_intervals.value(started, INTERVAL)) / DAY_SECONDS,
        hardware_changes=service_intervals.total(pl.col("one"), INTERVAL) - 1,
        gpus=service_intervals.value(pl.col("gpus"), INTERVAL),
        **{f"field.{name}": spans.value(index.field(name).cast(pl.Categorical), span) for name in spec.fields},
    )
