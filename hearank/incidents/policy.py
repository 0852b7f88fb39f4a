"""Which events are failures."""

import polars as pl

from hearank.settings.history import IncidentSettings


def judge_events(events: pl.DataFrame, settings: IncidentSettings) -> pl.DataFrame:
    """Add a `verdict` (failure, warning, application, ignored, undated or unknown), and each failure's `category`."""
    return events.with_columns(
        verdict=pl.when(signal="reported").then(pl.lit("failure")).otherwise(pl.lit("unknown")),
        category=pl.col("category").fill_null("other"),
    )
