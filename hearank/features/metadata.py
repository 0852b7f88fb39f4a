"""Host metadata: the inventory's fields as categories, and the hardware's age."""

import polars as pl

from hearank.core import DAY_SECONDS
from hearank.features.index import NOW, SPELL, Index
from hearank.features.spec import FeatureSpec


def metadata(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    spells = index.spells
    started = pl.when(pl.col("in_service_from").is_not_null()).then("time")
    return queries.select(
        age_days=(NOW - spells.value(started, SPELL)) / DAY_SECONDS,
        hardware_changes=spells.total(pl.col("one"), SPELL) - 1,
        gpus=spells.value(pl.col("gpus"), SPELL),
        **{f"field.{name}": spells.value(index.field(name).cast(pl.Categorical), SPELL) for name in spec.fields},
    )
