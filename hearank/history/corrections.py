"""Applying operators' dismissals and repairs to judged events."""

from datetime import datetime, timedelta

import polars as pl

from hearank.core import Span
from hearank.history.merging import OVER_AT

_SHOWN_TO = timedelta(minutes=1)  # tables leave the seconds out, so a time copied from one may be this early


def apply_corrections(judged: pl.DataFrame, corrections: pl.DataFrame) -> pl.DataFrame:
    """Give dismissed failures the verdict `dismissed`, and end at a repair those that were still open then.

    Both frames must spell hosts alike. Like any other end, a repair is hidden from earlier times by `events_until`.
    """
    if corrections.is_empty():
        return judged
    numbered = judged.with_row_index()
    start, since, until = pl.col("start"), pl.col("since"), pl.col("until")
    corrected = (
        numbered.filter(verdict="failure")
        .join(corrections.select("host", "kind", since="start", until="end"), on="host")
        .group_by("index")
        .agg(
            dismissed=((pl.col("kind") == "dismissal") & start.is_between(since, until)).any(),
            repaired=since.filter(pl.col("kind") == "repair", start <= since, since < OVER_AT).min(),
        )
    )
    return (
        numbered.join(corrected, on="index", how="left", maintain_order="left")
        .with_columns(
            verdict=pl.when("dismissed").then(pl.lit("dismissed")).otherwise("verdict"),
            end=pl.coalesce("repaired", "end"),
            open=pl.col("open") & pl.col("repaired").is_null(),
        )
        .select(judged.columns)
    )


def incident_at(failures: pl.DataFrame, at: datetime) -> Span | None:
    """The starts of the first and last failure of one host's incident that began, or was going on, at a time."""
    spans = failures.group_by(pl.col("opens_incident").cum_sum()).agg(
        first=pl.min("start"), last=pl.max("start"), over=OVER_AT.max()
    )
    found = spans.filter(pl.col("first") < at + _SHOWN_TO, pl.col("over") >= at).sort("first")
    return next(found.select("first", "last").iter_rows(), None)
