"""Merging a host's failures into incidents."""

from datetime import timedelta

import polars as pl

from hearank.core.records import EVENTS
from hearank.core.times import LATEST

# When a failure stopped keeping its host down: never if it is open, and at once if it is instantaneous.
OVER_AT = pl.when("open").then(pl.lit(LATEST)).otherwise(pl.coalesce("end", "start"))


def mark_incidents(failures: pl.DataFrame, gap: timedelta) -> pl.DataFrame:
    """Sort failures and add `opens_incident`, which depends only on the host's earlier failures."""
    quiet_since = OVER_AT.cum_max().shift().over("host")
    return failures.sort(list(EVENTS)).with_columns(
        opens_incident=(pl.col("start") - quiet_since > gap).fill_null(True)
    )


def merge_incidents(failures: pl.DataFrame) -> pl.DataFrame:
    """One row an incident, oldest first. Its `end` is null while it is open."""
    return (
        failures.group_by(pl.col("opens_incident").cum_sum().alias("incident"))
        .agg(
            pl.first("host"),
            pl.first("start"),
            end=pl.when(~pl.col("open").any()).then(OVER_AT.max()),
            category=pl.first("category"),
            xids=pl.col("xid").drop_nulls().unique(maintain_order=True),
            gpus=pl.col("gpu").drop_nulls().unique().sort(),
            sources=pl.col("source").unique().sort(),
            events=pl.len(),
            detail=pl.col("detail").drop_nulls().first(),
        )
        .drop("incident")
        .sort("start", "host")
    )
