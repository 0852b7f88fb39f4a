"""Judging DCGM's health checks by their error codes. A level alone does not tell a fault from a stopped service."""

from collections.abc import Mapping
from datetime import timedelta

import polars as pl

from hearank.domain.monitoring import HEALTH_SIGNALS

BY_XID = "xid"
# The Xids for which DCGM fails a watch with XID_ERROR. 94 is one of them before DCGM 4.6.0.
HEALTH_XIDS = (48, 74, 94, 119, 120, 140)
# A watch follows its Xid, though another scrape or another clock may put it a little earlier.
_AFTER_ITS_XID = (timedelta(minutes=-2), timedelta(minutes=15))


def plain_code(code: str) -> str:
    return code.upper().removeprefix("DCGM_FR_")


def apply_health_codes(events: pl.DataFrame, codes: Mapping[str, str]) -> pl.DataFrame:
    """Revise the `outcome` of the health checks whose code is listed. The others are judged by their level."""
    if not events["signal"].is_in(HEALTH_SIGNALS).any():
        return events
    detail = pl.when(pl.col("signal").is_in(HEALTH_SIGNALS)).then("detail")
    code = detail.str.extract(r"^(?:\S+(?: [0-9]+)?, )?Health watch \S* (?:DCGM_FR_)?(.+)$")
    events = events.with_row_index().with_columns(
        listed=code.replace_strict(codes, default=None, return_dtype=pl.String)
    )
    by_code = (
        pl.when(pl.col("listed") != BY_XID)
        .then("listed")
        .when(listed=BY_XID, signal="health_warn")  # only a job's own Xids leave a watch at this level
        .then(pl.lit("application"))
        .when(pl.col("index").is_in(_beside_their_xids(events).implode()))
        .then(pl.lit("ignored"))
    )
    return events.with_columns(
        outcome=pl.coalesce(by_code, "outcome"), category=pl.when(by_code.is_null()).then("category")
    ).drop("index", "listed")


def _beside_their_xids(events: pl.DataFrame) -> pl.Series:
    """The checks that only repeat an Xid which is an event of its own. They match by host, since a log has no UUID."""
    xids = events.filter(pl.col("xid").is_in(HEALTH_XIDS), signal="xid").select("host", raised="start").sort("raised")
    earliest, latest = _AFTER_ITS_XID
    checks = events.filter(listed=BY_XID).select("index", "host", by=pl.col("start") - earliest).sort("by")
    matched = checks.join_asof(
        xids, left_on="by", right_on="raised", by="host", tolerance=latest - earliest, check_sortedness=False
    )
    return matched.drop_nulls("raised").get_column("index")
