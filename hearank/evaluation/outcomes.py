"""What became of the hosts of past dates, as far as they were observed. An unobserved host is not a healthy one."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from hearank.features.index import Index
from hearank.features.labels import add_labels
from hearank.history.fleet import History

WHY_LEFT_OUT = "hosts were observed for under half of the time"
_ENOUGH = pl.mean("observed").over("as_of") >= 0.5
_ROWS_AT_ONCE = 500_000


def dates_at_once(index: Index) -> int:
    """Much of the work is done once for all the dates asked for together, so they go in batches that fit in memory."""
    return max(1, _ROWS_AT_ONCE // max(index.hosts.height, 1))


def labelled_batches(
    index: Index, dates: Sequence[datetime], horizon_days: float, target: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    at_once = dates_at_once(index)
    for first in range(0, len(dates), at_once):
        yield add_labels(index, index.queries(dates[first : first + at_once]), horizon_days, target)


def weigh_observed(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that can be judged, each with the share of its horizon that was `observed` as its `weight`.

    A date that was mostly unobserved goes whole, since the little that was seen of it would count as a full date.
    """
    return rows.filter(_ENOUGH, pl.col("observed") > 0).with_columns(weight="observed")


def observed_dates(history: History, dates: Sequence[datetime], horizon_days: int) -> list[datetime]:
    """The dates, less those whose horizon was mostly unobserved."""
    index, unobserved = Index.of(history), set()
    for rows in labelled_batches(index, dates, horizon_days):
        unobserved |= set(rows.with_columns(index.names()).filter(~_ENOUGH)["as_of"].unique())
    return [date for date in dates if date not in unobserved]
