"""Merging a host's failures into incidents."""

from datetime import timedelta

import polars as pl

from hearank.core import LATEST
from hearank.domain.records import EVENTS, TIME

# A literal datetime would start polars's threads on import, after which a process cannot safely fork.
_NEVER = pl.lit(int(LATEST.timestamp()) * 10**6).cast(TIME)
# When a failure stopped keeping its host down: never if it is open, and at once if it is instantaneous.
OVER_AT = pl.when("open").then(_NEVER).otherwise(pl.coalesce("end", "start"))

# Of failures at one instant, causes go before their effects: a memory error leads to a remap, and a lost GPU takes
# its links down. A site's own categories come next, and `other` last.
_CAUSES_FIRST = {"dbe": 0, "gpu_lost": 1, "gsp": 2, "nvlink": 3, "row_remap": 4, "other": 6}
_UNKNOWN_AT_START = ("end", "open")
# How far a metric's time may be from the log's for the same failure: a scrape interval, and clocks that differ.
_SKEW = timedelta(minutes=5)


def mark_incidents(failures: pl.DataFrame, gap: timedelta) -> pl.DataFrame:
    """Sort failures and add `opens_incident`, which depends only on the host's earlier failures."""
    precedence = pl.col("category").replace_strict(_CAUSES_FIRST, default=5, return_dtype=pl.Int8)
    rest = [name for name in EVENTS if name not in ("host", "start", *_UNKNOWN_AT_START)]
    quiet_since = OVER_AT.cum_max().shift().over("host")
    return failures.sort("host", "start", precedence, *rest, *_UNKNOWN_AT_START).with_columns(
        opens_incident=(pl.col("start") - quiet_since > gap).fill_null(True)
    )


def merge_incidents(failures: pl.DataFrame) -> pl.DataFrame:
    """One row an incident, oldest first, named for its cause. Its `end` is null while it is open."""
    first_seen = pl.first("start").over("incident")
    # The log says exactly when and what, so it stands in for a metric that saw the trouble at about the same time.
    logged = (pl.col("source") == "log") & (pl.col("start") - first_seen <= _SKEW)
    echo = (pl.col("source") == "prometheus") & logged.any().over("incident") & (pl.col("start") - first_seen <= _SKEW)
    # A drain or a ticket that names no cause yields to whatever does.
    vague = (pl.col("category") == "other") & pl.col("xid").is_null()
    return (
        failures.with_columns(incident=pl.col("opens_incident").cum_sum())
        .with_columns(echo=echo, vague=vague, over_at=OVER_AT)
        .sort("incident", "echo", "vague", maintain_order=True)
        .with_columns(
            began=pl.when(~pl.col("echo")).then("start"),
            xid=pl.when(pl.col("signal") != "sxid").then("xid"),
            over_at=pl.when(~pl.col("echo") | pl.col("end").is_not_null()).then("over_at"),
        )
        .group_by("incident")
        .agg(
            pl.first("host"),
            start=pl.min("began"),
            end=pl.max("over_at"),
            open=pl.any("open"),
            category=pl.first("category"),
            xids=pl.col("xid").drop_nulls().unique(maintain_order=True),
            gpus=pl.col("gpu").drop_nulls().unique().sort(),
            sources=pl.col("source").unique().sort(),
            events=pl.len(),
            detail=pl.col("detail").drop_nulls().first(),
        )
        .with_columns(pl.when(~pl.col("open")).then("end"))
        .drop("incident", "open")
        .sort("start", "host")
    )
