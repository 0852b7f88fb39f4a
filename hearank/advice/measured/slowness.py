"""What slow cards cost the attempts that ran on them. A synchronous job goes at the pace of its slowest."""

import polars as pl

from hearank.advice.measured.accounts import SECONDS

_SINCE, _UNTIL = pl.col("since"), pl.col("until")


def with_speeds(attempts: pl.DataFrame, runs: pl.DataFrame, slowdowns: pl.DataFrame) -> pl.DataFrame:
    """Add each attempt's mean `speed`. One that had a `share` of its hosts' GPUs had a slow one with that chance."""
    spells = slowdowns.lazy().filter(pl.col("link").is_null(), pl.col("speed") < 1)
    overlaps = (
        runs.lazy()
        .select("attempt", "host", "start", "end")
        .join(spells.select("host", "speed", since="start", until=pl.coalesce("end", "last_seen")), on="host")
        .select("attempt", "speed", _SINCE.clip(lower_bound="start"), _UNTIL.clip(upper_bound="end"))
        .filter(_SINCE < _UNTIL)
        .collect(engine="streaming")
    )
    # Between any two edges of an attempt's overlaps, the same cards are slow.
    edges = pl.concat(overlaps.select("attempt", start=edge) for edge in (_SINCE, _UNTIL)).unique().sort("start")
    lost = (
        edges.lazy()
        .with_columns(end=pl.col("start").shift(-1).over("attempt"))
        .join(overlaps.lazy(), on="attempt")
        .filter(pl.col("start").is_between(_SINCE, _UNTIL, "left"))
        .group_by("attempt", "start", "end")
        .agg(pl.min("speed"))
        .group_by("attempt")
        .agg(slowed=(SECONDS * (1 - pl.col("speed"))).sum().round(6))
        .collect(engine="streaming")
    )
    speed = 1 - (pl.col("share") * pl.col("slowed") / SECONDS).fill_null(0)
    return attempts.join(lost, on="attempt", how="left", maintain_order="left").with_columns(speed=speed).drop("slowed")
