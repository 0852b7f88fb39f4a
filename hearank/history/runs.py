"""Quick work on rows that are already in order of host and time."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from hearank.domain.records import TIME


def before(value: pl.Expr, key: str = "host") -> pl.Expr:
    """The value in the row above, if that has the same key."""
    return pl.when(pl.col(key) == pl.col(key).shift()).then(value.shift())


def latest_before(time: pl.Expr, key: str = "host") -> pl.Expr:
    """The latest time in the key's rows above. Keys are set far apart on one line, since `over` pays for each."""
    offset = pl.col(key).rle_id().cast(pl.Int128) * 2**62
    return before(((time.to_physical() + offset).cum_max() - offset).cast(pl.Int64).cast(TIME), key)


def bridge(
    runs: pl.DataFrame, keys: Sequence[str], silence: timedelta | None = None, ends: tuple[str, str] = ("first", "last")
) -> pl.DataFrame:
    """Join each run to the row above it, if that has its keys and no more than `silence` lies between them.

    It makes a million runs few, before work to which short silences mean nothing. Rows out of order just stay apart.
    """
    since, until = map(pl.col, ends)
    goes_on = [pl.col(name).eq_missing(pl.col(name).shift()) for name in keys]
    goes_on += [since >= since.shift(), until >= until.shift()]
    if silence is not None:
        goes_on.append(since - until.shift() <= silence)
    begins = runs.select(~pl.all_horizontal(goes_on).fill_null(False)).to_series()
    return runs.filter(begins).with_columns(runs[ends[1]].filter(begins.shift(-1, fill_value=True)))
