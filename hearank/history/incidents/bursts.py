"""Finding the rows that are part of a burst in time."""

from datetime import timedelta

import polars as pl


def count_within(window: timedelta) -> pl.Expr:
    """For rows in order of `group` and `start`: how many of the group started in the window that ends with this row."""
    # Groups are set far apart on one line, so that one search serves them all.
    place = pl.col("group").rle_id().cast(pl.Int64) * 2**33 + pl.col("start").dt.epoch("s")
    return place.search_sorted(place, "right") - place.search_sorted(place - int(window.total_seconds()), "left")


def in_bursts(rows: pl.DataFrame, bursting: pl.DataFrame, window: timedelta) -> pl.DataFrame:
    """The rows that started in the window before a `bursting` row of their `group`, with that row's further columns.

    Each gains `confirmed`, the first such row's start. Until then, no one could know that it was one of a burst.
    """
    return (
        rows.sort("start")
        .join_asof(
            bursting.rename({"start": "confirmed"}).sort("confirmed"),
            left_on="start",
            right_on="confirmed",
            by="group",
            strategy="forward",
            tolerance=window,
            check_sortedness=False,
        )
        .drop_nulls("confirmed")
    )
