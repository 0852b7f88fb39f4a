"""Logs repeat themselves, so costly work is done once for each different text."""

from collections.abc import Callable

import polars as pl


def with_each_distinct(lines: pl.DataFrame, column: str, work: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """Add the columns that `work` adds to a frame of one column's distinct values."""
    return lines.join(work(lines.select(column).drop_nulls().unique()), column, "left", maintain_order="left")
