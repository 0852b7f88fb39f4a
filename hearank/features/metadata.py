"""Host metadata: the inventory's fields as categories, and the hardware's age."""

import polars as pl

from hearank.features.index import NOW, SPELL, Fleet
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import DAY


def metadata(fleet: Fleet, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    spells = fleet.spells
    started = pl.when(pl.col("in_service_from").is_not_null()).then("time")
    return queries.select(
        age_days=(NOW - spells.value(started, SPELL)) / DAY,
        hardware_changes=spells.total(pl.col("one"), SPELL) - 1,
        gpus=spells.value(pl.col("gpus"), SPELL),
        **{f"field.{name}": spells.value(fleet.field(name).cast(pl.Categorical), SPELL) for name in spec.fields},
    )
