"""Returns: the moments at which hosts came back from a failure. Rows a few days apart would miss what follows them."""

import polars as pl

from hearank.features.index import KEY, LAST, NOW, Index
from hearank.features.timeline import NEVER, running_latest

# For `Index.failures`. The clock of a relapse starts here, since a host cannot fail while it is in repair.
BACK = running_latest(pl.col("over"))


def running_again(index: Index) -> pl.Expr:
    """The first second at which a failure would be a new one. Echoes follow one of no recorded length for a while."""
    echoes = round(index.history.rules.merge_gap.total_seconds())
    return BACK + pl.when(BACK - pl.col("time") <= 1).then(echoes).otherwise(0) + 1


def return_queries(index: Index, surveys: list[int]) -> pl.DataFrame:
    """A query at each return from the first of the `surveys` on, with the fleet as the last one before it saw it."""
    times = pl.lit(pl.Series(surveys, dtype=pl.Int64))
    moments = (
        index.failures.events.select(KEY, now=running_again(index), after=pl.int_range(pl.len()))
        .filter(NOW.is_between(min(surveys, default=NEVER), index.history.as_of.timestamp(), "left"))
        .select(KEY, NOW, "after", surveyed=times.gather(times.search_sorted(NOW, "right") - 1))
    )
    return index.locate(moments).filter(~pl.col("down"), pl.col("after") == LAST).drop("down", "after")
