"""The hosts under an open drain or ticket that counts as no failure."""

import polars as pl

from hearank.history.fleet import History


def open_drains(history: History) -> pl.DataFrame:
    kind = pl.when(source="slurm").then(pl.lit("drained")).otherwise(pl.lit("open ticket"))
    cause = pl.concat_str(kind, "detail", separator=": ", ignore_nulls=True)
    return history.drains.filter("open").select("host", since="start", cause=cause)
