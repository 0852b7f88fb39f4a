"""Readings of cards and links that are degraded. Nothing is kept of those that stay sound.

A card or link has a row at each step in which it is found degraded, and one more when it is seen sound again. It has
none while it cannot be judged, as when it is idle or absent, so a lack of rows is no recovery.
"""

from datetime import timedelta
from enum import StrEnum

import polars as pl

from hearank.domain.records import TIME

# Readings are made at whole multiples of this since 1970, so that a poll and an ingest make the same ones.
STEP = timedelta(minutes=5)


class Cause(StrEnum):
    """These values are stored."""

    THERMAL = "thermal"  # held back by heat: its cooling is at fault
    POWER = "power"  # by a power brake, or a limit that its peers do not have
    CLOCK = "clock"  # its clock is low though it is cool, and nothing says why
    PCIE_WIDTH = "pcie_width"
    PCIE_REPLAYS = "pcie_replays"
    LINK_FLAPS = "link_flaps"
    LINK_ERRORS = "link_errors"
    LINK_RATE = "link_rate"


READINGS = pl.Schema(
    {
        "time": TIME,  # the step. The row rests on earlier samples alone, and has already lasted long enough to count
        "host": pl.String(),  # as the source names it
        "slot": pl.String(),  # the card's index. Empty for a link that is no card's, or if the exporter gives none
        "gpu": pl.String(),  # as in `CHANGES`: its UUID, or else its index. Empty for a link that is no card's
        "link": pl.String(),  # such as `pcie`, `nvlink` or `mlx5_0/1`. Empty for the card itself
        "cause": pl.String(),  # a `Cause`. Null if it was seen sound
        "since": TIME,  # the start of the samples that show it: a spell starts, or ends, at that of its first row
        "speed": pl.Float64(),  # as a share of its peers'. Null if it cannot be told
        "peers": pl.String(),  # whom it was compared with: `siblings` or `fleet`. Null if no one
        "detail": pl.String(),  # what the columns cannot say, such as `8 of 16 lanes`
    }
    # In MHz, Celsius and watts. Null where the exporter lacks one, and for links.
    | {whose + name: pl.Float64() for name in ("clock", "temperature", "power") for whose in ("", "peer_")}
)
PART = ("host", "gpu", "link")  # what a reading is of
PORT_DOWN = "down while its peers are up"  # the `detail` of a `LINK_RATE` of nothing


def as_readings(rows: pl.DataFrame) -> pl.DataFrame:
    """Only `time`, `host`, `cause` and `since` are needed."""
    rows = pl.concat([rows, READINGS.to_frame()], how="diagonal_relaxed")
    return rows.with_columns(pl.col("slot", "gpu", "link").fill_null("")).select(list(READINGS)).cast(READINGS)
